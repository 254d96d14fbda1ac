//! Fills in what the steps that join objects leave out: those for links and for dimension scales.

use super::Lowering;
use super::objects::Need;
use crate::scenario::location::Place;
use crate::scenario::plan::{Action, Attachment, Hole, Kind, LinkKind, Name, Object, Template};
use crate::scenario::problem::Problem;
use crate::scenario::syntax::settings::{AttachScale, CreateLink, OpenPath, SetScale};

impl Lowering<'_> {
    /// An `open_group` or an `open_dataset`.
    pub(super) fn open_path(&mut self, kind: Kind, step: &OpenPath) -> Result<Action, Problem> {
        let is_again = step.again == Some(true);
        let object = self.member(
            kind,
            step.path.as_ref(),
            &step.file,
            if is_again { Need::Open } else { Need::New },
        )?;
        match (&step.via, &step.via_file) {
            (None, None) if is_again => Ok(Action::OpenAgain(object)),
            (None, None) => Ok(Action::Open(object)),
            (None, Some(file)) => Err(file.problem("this needs a `via` beside it")),
            (Some(via), _) if is_again => Err(via.problem("give `via` or `again`, not both")),
            (Some(via), file) => {
                let file = file.as_ref().map_or(Ok(object.file().clone()), |name| {
                    self.object(Kind::File, name, None)
                })?;
                Ok(Action::OpenVia { link: self.object(Kind::Link, via, Some(file))?, object })
            }
        }
    }

    pub(super) fn create_link(&mut self, step: &CreateLink) -> Result<Action, Problem> {
        let link = self.member(Kind::Link, Some(&step.path), &step.file, Need::New)?;
        let file = link.file().clone();
        let (kind, target) = match (&step.hard, &step.soft, &step.external, &step.target_file) {
            (Some(path), None, None, None) => {
                (LinkKind::Hard, self.object(Kind::Link, path, Some(file))?)
            }
            (None, Some(path), None, None) => (LinkKind::Soft, self.target(path, file)?),
            (None, None, Some(path), Some(file)) => {
                let file = self.object(Kind::File, file, None)?;
                (LinkKind::External, self.target(path, file)?)
            }
            _ => {
                return Err(Problem::new(
                    "a link has `soft`, or `hard`, or `external` with `target_file`",
                ));
            }
        };
        Ok(Action::CreateLink { link, kind, target })
    }

    /// The target of a link that HDF5 stores as text.
    fn target(&mut self, path: &Name, file: Object) -> Result<Object, Problem> {
        self.check_text(path)?;
        Ok(Object { kind: Kind::Link, name: path.clone(), parent: Some(file.into()) })
    }

    fn check_text(&mut self, text: &Name) -> Result<(), Problem> {
        self.check_names(text, text.exprs());
        match text.outline() {
            outline if outline.is_empty() || outline.contains(char::is_control) => {
                Err(text.problem("this must be printable text"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn set_scale(&mut self, step: &SetScale, place: Place) -> Result<Action, Problem> {
        let dataset = self.member(Kind::Dataset, step.dataset.as_ref(), &step.file, Need::Open)?;
        step.name.iter().try_for_each(|name| self.check_text(name))?;
        let class =
            self.object(Kind::Attribute, &place.with(Template::plain("CLASS")), Some(dataset))?;
        Ok(Action::SetScale { class, name: step.name.clone() })
    }

    pub(super) fn attachment(
        &mut self,
        step: &AttachScale,
        place: Place,
    ) -> Result<Attachment, Problem> {
        let dataset = self.member(Kind::Dataset, step.dataset.as_ref(), &step.file, Need::Open)?;
        let scale = self.object(Kind::Dataset, &step.scale, Some(dataset.file().clone()))?;
        let dimension =
            step.dimension.as_ref().map_or(place.with(0.into()), |number| self.number(number));
        let hole = Hole { expr: dimension.value.clone(), width: 0 };
        let place_of_scale =
            Template { parts: vec![("as scale ".into(), hole)], tail: String::new() };
        let name = scale.name.with(scale.name.value.clone().join(' ', place_of_scale));
        Ok(Attachment {
            record: Object { kind: Kind::Attribute, name, parent: Some(dataset.into()) },
            scale,
            dimension,
        })
    }
}
