//! Finds the object that a step means.

use super::Lowering;
use crate::scenario::location::Place;
use crate::scenario::plan::{Kind, Name, Object, Template};
use crate::scenario::problem::Problem;
use crate::scenario::{DEFAULT_FILE, values};

/// Whether a step makes or opens its object, or needs it open already.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    New,
    Open,
}

impl Lowering<'_> {
    pub(super) fn object(
        &mut self,
        kind: Kind,
        name: &Name,
        parent: Option<Object>,
    ) -> Result<Object, Problem> {
        self.check_names(name, name.exprs());
        Ok(Object { kind, name: values::object_name(kind, name)?, parent: parent.map(Box::new) })
    }

    /// The object of this kind that was last made, opened or used above.
    pub(super) fn last(&self, kind: Kind) -> Result<Object, Problem> {
        let Some(last) = self.context.last(kind) else {
            return Err(Problem::new(format!(
                "no {kind} is open on any rank: no step above creates or opens one"
            )));
        };
        self.recall(last)
    }

    /// An object from a step above, to be named again here.
    pub(super) fn recall(&self, last: &Object) -> Result<Object, Problem> {
        match self.first_unknown_name(last.path().exprs().chain(last.file().name.exprs())) {
            None => Ok(last.clone()),
            Some(name) => {
                let problem =
                    Problem::new(format!("this would mean {last}, but `{name}` has no value here"));
                Err(problem.help(format!("name the {} in this step", last.kind)))
            }
        }
    }

    pub(super) fn named_file(
        &mut self,
        name: &Option<Name>,
        place: Place,
    ) -> Result<Object, Problem> {
        let default =
            self.definitions.file.name.clone().unwrap_or(place.with(Template::plain(DEFAULT_FILE)));
        self.object(Kind::File, name.as_ref().unwrap_or(&default), None)
    }

    pub(super) fn file(&mut self, name: &Option<Name>) -> Result<Object, Problem> {
        match name {
            Some(name) => self.object(Kind::File, name, None),
            None => self.last(Kind::File),
        }
    }

    /// Something that has a path.
    pub(super) fn member(
        &mut self,
        kind: Kind,
        path: Option<&Name>,
        file: &Option<Name>,
        need: Need,
    ) -> Result<Object, Problem> {
        let mut member = match path {
            Some(path) => self.object(kind, path, self.context.last(Kind::File).cloned())?,
            None => self.last(kind)?,
        };
        let own_file = self.context.file_of(&member).filter(|own| {
            need == Need::Open
                && file.is_none()
                && self.first_unknown_name(own.name.exprs()).is_none()
        });
        let file = match own_file {
            Some(own) => own.clone(),
            None => self.file(file)?,
        };
        member.parent = Some(file.into());
        Ok(member)
    }

    /// An attribute that a step above has made or used.
    pub(super) fn attribute(
        &mut self,
        [name, group, dataset, file]: [&Option<Name>; 4],
    ) -> Result<Object, Problem> {
        match (name, group.as_ref().or(dataset.as_ref()).or(file.as_ref())) {
            (Some(name), None) if let Some(owner) = self.context.owner_of(name) => {
                let owner = self.recall(owner)?;
                self.object(Kind::Attribute, name, Some(owner))
            }
            (Some(name), _) => self.attribute_of(name, [group, dataset], file),
            (None, Some(owner)) => Err(owner.problem("the attribute's `name` is missing")),
            (None, None) => self.last(Kind::Attribute),
        }
    }

    pub(super) fn attribute_of(
        &mut self,
        name: &Name,
        owners: [&Option<Name>; 2],
        file: &Option<Name>,
    ) -> Result<Object, Problem> {
        let owner = match owners {
            [None, None] => self.file(file)?,
            [Some(group), None] if group.value == Template::plain("/") => self.file(file)?,
            [Some(group), None] => self.member(Kind::Group, Some(group), file, Need::Open)?,
            [None, Some(dataset)] => self.member(Kind::Dataset, Some(dataset), file, Need::Open)?,
            [Some(_), Some(second)] => {
                return Err(second.problem("an attribute is on a group or on a dataset, not both"));
            }
        };
        self.object(Kind::Attribute, name, Some(owner))
    }
}
