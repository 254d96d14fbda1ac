//! A plan in words, one step a line.

use std::fmt;

use super::{Action, Creation, Data, Division, Kind, Object, Open, Plan, Selection, Step, Steps};
use crate::util::text;

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (name, division) in &self.communicators {
            match division {
                Division::Colour(colour) => writeln!(f, "split the world by {colour} into {name}")?,
                Division::Hosts => writeln!(f, "split the world by host into {name}")?,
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
            Selection::Slab { start, count, stride } => {
                write!(f, "{} from {}", text::list(count), text::list(start))?;
                stride.iter().try_for_each(|stride| write!(f, " at stride {}", text::list(stride)))
            }
        }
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
        let Self { max_shape, chunk, deflate, alloc_time, fill_time, track_times } = self;
        let limit =
            |limit: &Option<_>| limit.as_ref().map_or("unlimited".into(), ToString::to_string);
        let settings = [
            text::setting(
                "max_shape",
                max_shape.as_ref().map(|max| text::list(max.iter().map(limit))),
            ),
            text::setting("chunk", chunk.as_ref().map(|chunk| text::list(&chunk.value))),
            text::setting("deflate", deflate.as_ref()),
            text::setting("alloc_time", *alloc_time),
            text::setting("fill_time", *fill_time),
            text::setting("track_times", *track_times),
        ];
        settings.iter().flatten().try_for_each(|setting| write!(f, ", {setting}"))
    }
}
