//! A plan in words, one step a line.

use std::fmt;

use super::{
    Action, Creation, Data, Division, Grid, Hyperslab, Kind, Object, Open, Plan, Selection, Step,
    Steps,
};
use crate::util::text;

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (name, division) in &self.communicators {
            match division {
                Division::Colour(colour) => writeln!(f, "split the world by {colour} into {name}")?,
                Division::Hosts => writeln!(f, "split the world by host into {name}")?,
                Division::Grid(Grid { parent, shape, .. }) => writeln!(
                    f,
                    "arrange {parent} as a grid of {} into {name}",
                    text::list(&shape.value)
                )?,
            }
        }
        show(f, &self.steps, "")?;
        if self.leaves_open {
            writeln!(f, "close what is still open")?;
        }
        if !self.audits.is_empty() {
            writeln!(
                f,
                "barrier\non rank 0, open each file without MPI and check what was written"
            )?;
        }
        Ok(())
    }
}

fn show(f: &mut fmt::Formatter, steps: &Steps<Action>, indent: &str) -> fmt::Result {
    let block = |f: &mut fmt::Formatter, head: &str, steps| {
        writeln!(f, "{indent}{head}:")?;
        show(f, steps, &format!("{indent}  "))
    };
    for step in steps {
        match &step.value {
            Step::If { condition, then, otherwise } => {
                block(f, &format!("if {condition}"), then)?;
                if !otherwise.is_empty() {
                    block(f, "else", otherwise)?;
                }
            }
            Step::For { variable, count, steps } => {
                block(f, &format!("for {variable} in 0..{count}"), steps)?;
            }
            Step::Let { variable, value } => writeln!(f, "{indent}let {variable} = {value}")?,
            Step::Do(action) => writeln!(f, "{indent}{action}")?,
        }
    }
    Ok(())
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.kind {
            Kind::File => self.name.fmt(f),
            kind => write!(f, "{kind} {}", self.path()),
        }
    }
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.selection {
            Selection::Block(_) => f.write_str("this rank's block"),
            Selection::All(_) => f.write_str("all"),
            Selection::Nothing { .. } => f.write_str("none"),
            Selection::Slab(slab) => slab.fmt(f),
            Selection::Union(slabs) => f.write_str(&text::join(slabs, " and ")),
            Selection::Points(points) => f.write_str(&text::count(points.len(), "point")),
        }
    }
}

impl fmt::Display for Hyperslab {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { start, count, stride, block } = self;
        write!(f, "{}", text::list(count))?;
        block.iter().try_for_each(|block| write!(f, " blocks of {}", text::list(block)))?;
        write!(f, " from {}", text::list(start))?;
        stride.iter().try_for_each(|stride| write!(f, " at stride {}", text::list(stride)))
    }
}

impl fmt::Display for Open {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "with {}", self.driver)?;
        if self.driver.uses_mpi() {
            write!(f, " on {}", self.communicator)?;
        }
        (self.access.settings().iter()).try_for_each(|setting| write!(f, ", {setting}"))
    }
}

/// Each setting that is made, after a comma.
impl fmt::Display for Creation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            max_shape,
            chunk,
            is_compact,
            shuffle,
            deflate,
            fletcher32,
            alloc_time,
            fill_time,
            fill_value,
            track_times,
            attribute_order,
            link_order,
            file_space,
            persist_free_space,
            page_size,
        } = self;
        let flag = |key, is_set: &bool| text::setting(key, is_set.then_some(true));
        let limit =
            |limit: &Option<_>| limit.as_ref().map_or("unlimited".into(), ToString::to_string);
        let settings = [
            text::setting(
                "max_shape",
                max_shape.as_ref().map(|max| text::list(max.iter().map(limit))),
            ),
            text::setting("chunk", chunk.as_ref().map(|chunk| text::list(&chunk.value))),
            flag("compact", is_compact),
            flag("shuffle", shuffle),
            text::setting("deflate", deflate.as_ref()),
            flag("fletcher32", fletcher32),
            text::setting("alloc_time", *alloc_time),
            text::setting("fill_time", *fill_time),
            text::setting("fill_value", fill_value.as_ref()),
            text::setting("track_times", *track_times),
            text::setting("attribute_order", *attribute_order),
            text::setting("link_order", *link_order),
            text::setting("file_space", *file_space),
            flag("persist_free_space", persist_free_space),
            text::setting("page_size", *page_size),
        ];
        settings.iter().flatten().try_for_each(|setting| write!(f, ", {setting}"))
    }
}
