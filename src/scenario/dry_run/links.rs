//! Follows the steps that join objects or take them out of their files: those for links, committed datatypes and
//! dimension scales, and the renaming and deleting of attributes.

use compact_str::{CompactString, format_compact};

use super::evaluate::{Detail, Values};
use super::lockstep::Checked;
use super::model::{Model, Visit};
use crate::scenario::plan::{Address, Kind, LinkKind, Region};
use crate::scenario::problem::Problem;
use crate::util::ranks::Ranks;
use crate::util::text;

/// How many links HDF5 follows on one path.
const MAX_LINKS: usize = 16;

impl Visit<'_, '_> {
    fn other(&self) -> &Address {
        self.values.other.as_ref().expect("the call has a second object")
    }
}

/// The parts of a path that name something.
fn names(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|name| !["", "."].contains(name))
}

impl Model<'_> {
    pub fn create_link(&mut self, visit: &Visit, kind: LinkKind) -> Checked {
        let (address, mut target) = (&visit.values.address, visit.other().clone());
        if kind == LinkKind::Hard {
            target = self.resolve(&target)?;
            if !self.file(&target).has(&target.path) {
                self.warnings.add(visit.action, "H5Lcreate_hard will fail", || {
                    format!("there is no `{}` to link to", target.path)
                });
            }
        } else if let Some((group, _)) = address.path.rsplit_once('/')
            && kind == LinkKind::Soft
            && !target.path.starts_with('/')
        {
            target.path = format_compact!("{group}/{}", target.path);
        }
        self.create(visit)?;
        self.file(address).targets.insert(address.path.clone(), (target, kind == LinkKind::Hard));
        Ok(())
    }

    /// Where a path leads.
    fn resolve(&mut self, start: &Address) -> Checked<Address> {
        let mut rest: Vec<CompactString> = names(&start.path).rev().map(Into::into).collect();
        let (mut here, mut links) =
            (Address { file: start.file.clone(), path: CompactString::default() }, 0);
        while let Some(name) = rest.pop() {
            here.path =
                if here.path.is_empty() { name } else { format_compact!("{}/{name}", here.path) };
            let Some((target, _)) = self.file(&here).targets.get(&here.path) else { continue };
            rest.extend(names(&target.path).rev().map(Into::into));
            (here, links) =
                (Address { file: target.file.clone(), path: CompactString::default() }, links + 1);
            if links > MAX_LINKS {
                return Err(Problem::new(format!(
                    "`{}` has more than {MAX_LINKS} links on it",
                    start.path
                )));
            }
        }
        Ok(here)
    }

    pub fn check_route(&mut self, visit: &Visit) -> Checked {
        let (link, address) = (visit.other(), &visit.values.address);
        match self.resolve(link)? {
            end if end == *address => Ok(()),
            Address { file, path } => Err(Problem::new(format!(
                "`{}` leads to `{path}` in {file}, and not to `{}` in {}",
                link.path, address.path, address.file
            ))),
        }
    }

    pub fn delete_link(&mut self, visit: &Visit, partners: &Ranks) -> Checked {
        let address @ Address { file, path } = &visit.values.address;
        match self.file(address).unlink(path, visit.ranks, partners)? {
            Some(gone) => {
                for path in gone {
                    self.audits.exempt(&Address { file: file.clone(), path });
                }
            }
            None if self.file(address).is_deleted(path) => self.warn_of_deleted(visit),
            None => self.warnings.add(visit.action, "H5Ldelete will fail", || {
                format!("no earlier step creates a group or a dataset `{path}`")
            }),
        }
        Ok(())
    }

    pub fn warn_of_deleted(&mut self, visit: &Visit) {
        self.warnings.add(
            visit.action,
            "the call will fail, unless it is created again first",
            || format!("an earlier step deletes `{}`", visit.values.address.path),
        );
    }

    /// Deletes an attribute, or what stands for a scale's attachment.
    pub fn delete_attribute(&mut self, visit: &Visit, address: &Address) -> Checked {
        let entry = self.file(address).entry(&address.path, Kind::Attribute)?;
        let holders = entry.holders.among(visit.ranks);
        if !holders.is_empty() {
            let problem = Problem::new(format!(
                "the attribute `{}` is still open on {holders}",
                address.path
            ));
            return Err(problem.help("close it first"));
        } else if !entry.exists() {
            self.warnings.add(visit.action, "the call will fail", || {
                format!("there is no `{}` here", address.path)
            });
        }
        self.file(address).remove_attribute(&address.path, visit.ranks);
        self.audits.exempt(address);
        Ok(())
    }

    pub fn rename_attribute(&mut self, visit: &Visit) -> Checked {
        let (old, new) = (visit.other(), &visit.values.address);
        let entry = self.file(old).entry(&old.path, Kind::Attribute)?;
        let form = entry.form.clone().filter(|_| entry.exists());
        let data =
            form.as_ref().map(|form| Region::all(&form.extent)).filter(|all| entry.has_data(all));
        self.delete_attribute(visit, old)?;
        let Some(form) = form else { return Ok(()) };
        self.create(visit)?;
        let entry = self.file(new).entry(&new.path, Kind::Attribute)?;
        entry.reshape(visit.ranks, form);
        data.into_iter().for_each(|all| entry.write(all, None, false));
        Ok(())
    }

    /// Checks the committed datatype that a new object is to share, if it has one.
    pub fn check_committed_type(&mut self, visit: &Visit) -> Checked {
        let (Some(address), Some(own)) = (&visit.values.other, visit.call.element) else {
            return Ok(());
        };
        let entry = self.file(address).entry(&address.path, Kind::Datatype)?;
        match entry.form.as_ref().filter(|_| entry.exists() && !entry.is_deleted) {
            Some(form) if form.element == *own => Ok(()),
            Some(form) => {
                Err(Problem::new(format!("`{}` is {}, and not {own}", address.path, form.element)))
            }
            None => {
                Err(Problem::new(format!("no earlier step commits a type as `{}`", address.path)))
            }
        }
    }

    pub fn attach_scale(&mut self, visit: &Visit) -> Checked {
        let (
            Values { address, owner: Some(dataset), detail: Detail::Dimension(dimension), .. },
            scale,
        ) = (visit.values, visit.other())
        else {
            unreachable!("a scale is for a dimension of a dataset")
        };
        self.check_open(Kind::Dataset, scale, visit.ranks)?;
        let file = self.file(address);
        let dimensions =
            file.entry(&dataset.path, Kind::Dataset)?.form.as_ref().map(|form| form.extent.len());
        if scale == dataset {
            return Err(Problem::new(format!("`{}` can't be its own scale", scale.path)));
        } else if let Some(dimensions) = dimensions.filter(|&all| *dimension >= all as u64) {
            let all = text::count(dimensions, "dimension");
            return Err(Problem::new(format!(
                "`{}` has {all}, counted from 0, and so no dimension {dimension}",
                dataset.path
            )));
        } else if visit.ranks.is_within(&file.entry(&address.path, Kind::Attribute)?.creators) {
            return Ok(());
        }
        if self.has_deletions {
            self.file(address).attach(&scale.path, &address.path)?;
        }
        self.create(visit)
    }

    pub fn detach_scale(&mut self, visit: &Visit) -> Checked {
        self.check_open(Kind::Dataset, visit.other(), visit.ranks)?;
        self.delete_attribute(visit, &visit.values.address)
    }
}
