//! Prints each action and each audit.

use super::access::communicator;
use super::creation::DEFAULT;
use super::function::Function;
use super::text::literal;
use crate::evidence::fault::Effect;
use crate::scenario::plan::{
    Action, Attachment, Audit, Communicator, Division, Grid, Kind, LinkKind, Object, Open,
    Transfer, Type,
};
use crate::util::text;

impl Function<'_, '_> {
    pub fn action(&mut self, action: &Action) {
        match action {
            Action::CreateFile { file, open, creation, .. } => {
                let list = self.creation_list(file, creation, None);
                self.open_file(file, "H5Fcreate", &format!("H5F_ACC_TRUNC, {list}"), open, false);
                self.close_list(list);
            }
            Action::OpenFile { file, open, read_only, .. } => {
                self.open_file(
                    file,
                    "H5Fopen",
                    if *read_only { "H5F_ACC_RDONLY" } else { "H5F_ACC_RDWR" },
                    open,
                    false,
                );
            }
            Action::CreateGroup { group, creation } => {
                let (links, list) = (self.links(group), self.creation_list(group, creation, None));
                self.open(group, "H5Gcreate2", &[links, list, DEFAULT]);
                self.close_list(list);
            }
            Action::CreateDataset { dataset, element, committed, shape, creation } => {
                let (links, list) =
                    (self.links(dataset), self.creation_list(dataset, creation, Some(element)));
                let space = self.space(dataset, shape, creation.max_shape.as_deref());
                self.create(
                    dataset,
                    element,
                    committed,
                    "H5Dcreate2",
                    &[space, links, list, DEFAULT],
                );
                self.close_list(list);
            }
            Action::CreateAttribute { attribute, element, committed, shape, is_null } => {
                let space =
                    if *is_null { self.null_space() } else { self.space(attribute, shape, None) };
                self.create(
                    attribute,
                    element,
                    committed,
                    "H5Acreate2",
                    &[space, DEFAULT, DEFAULT],
                );
            }
            Action::Open(object) => self.open(object, open_call(object.kind), &[DEFAULT]),
            Action::OpenVia { object, link } => {
                let (file, path) = (self.other_id(link.file()), self.other_name(link));
                let (label, id, call) =
                    (self.label(object), self.id(object, false), open_call(object.kind));
                self.code.line(format!(
                    "{id} = {file} < 0 ? -1 : CHECK({call}({file}, {path}, {DEFAULT}), {label});"
                ));
            }
            Action::OpenAgain(object) => {
                let id = self.further_id(object, true);
                self.open_as(&id, object, open_call(object.kind), &[DEFAULT]);
            }
            Action::CloseAgain(object) => {
                let (further, id, label) =
                    (self.further_id(object, false), self.local("other"), self.label(object));
                self.code.line(format!("{id} = {further};"));
                self.code.guarded(
                    &format!("if ({id} >= 0)"),
                    &format!("CHECK(H5{}close({id}), {label});", initial(object.kind)),
                );
            }
            Action::Close(object) => {
                self.call_on(object, &format!("H5{}close", initial(object.kind)), "")
            }
            Action::Flush(file) => self.call_on(file, "H5Fflush", ", H5F_SCOPE_GLOBAL"),
            Action::SetExtent { dataset, shape } => {
                // After a mistake, the file may hold another dataset's header.
                let room = Some(self.shared.dimensions).filter(|&most| most > shape.len());
                let extent = format!(
                    ", (hsize_t[{}]){}",
                    text::join(room, ""),
                    self.shared.exprs.list(shape)
                );
                self.call_on(dataset, "H5Dset_extent", &extent);
            }
            Action::Write { object, data, transfer, verify, is_queued }
            | Action::Read { object, data, transfer, verify, is_queued } => {
                let (id, label, data) =
                    (self.id(object, true), self.label(object), self.data(data));
                let (mode, verb) = (mode(*transfer), if *verify { "\"read\"" } else { "NULL" });
                let (helper, more) = match (action, object.kind, is_queued) {
                    (Action::Write { .. }, Kind::Attribute, _) => {
                        ("write_attribute", String::new())
                    }
                    (Action::Write { .. }, _, false) => ("write_dataset", format!(", {mode}")),
                    (Action::Write { .. }, _, true) => ("queue_transfer", ", 1, NULL".into()),
                    (_, Kind::Attribute, _) => ("read_attribute", format!(", {verb}, rank")),
                    (_, _, false) => ("read_dataset", format!(", {mode}, {verb}, rank")),
                    (_, _, true) => ("queue_transfer", format!(", 0, {verb}")),
                };
                self.call_helper(helper, format!("{id}, {label}, {data}{more}"));
            }
            Action::Multi { is_write, transfer, .. } => self.call_helper(
                "transfer_queued",
                format!("{}, {}", u8::from(*is_write), mode(*transfer)),
            ),
            Action::DeleteLink(object) => {
                self.call_in_owner(object, |id, path| format!("H5Ldelete({id}, {path}, {DEFAULT})"))
            }
            Action::CreateLink { link, kind, target } => {
                let (to, lists) =
                    (self.other_name(target), format!("{}, {DEFAULT}", self.links(link)));
                let file = (*kind == LinkKind::External)
                    .then(|| self.string("other_file", target.file().name.value.clone()));
                self.call_in_owner(link, |id, path| match (kind, file) {
                    (_, Some(file)) => {
                        format!("H5Lcreate_external({file}, {to}, {id}, {path}, {lists})")
                    }
                    (LinkKind::Hard, _) => {
                        format!("H5Lcreate_hard({id}, {to}, {id}, {path}, {lists})")
                    }
                    _ => format!("H5Lcreate_soft({to}, {id}, {path}, {lists})"),
                });
            }
            Action::DeleteAttribute(attribute) => {
                self.call_in_owner(attribute, |id, name| format!("H5Adelete({id}, {name})"))
            }
            Action::RenameAttribute { old, new } => {
                let new = self.other_name(new);
                self.call_in_owner(old, |id, name| format!("H5Arename({id}, {name}, {new})"));
            }
            Action::CommitType { datatype, element } => {
                let (original, copy, links) =
                    (self.datatype(element), self.local("other"), self.links(datatype));
                self.code.line(format!("{copy} = H5Tcopy({original});"));
                self.call_in_owner(datatype, |id, path| {
                    format!("H5Tcommit2({id}, {path}, {copy}, {links}, {DEFAULT}, {DEFAULT})")
                });
                self.code.line(format!("H5Tclose({copy});"));
            }
            Action::SetScale { class, name } => {
                let name = name
                    .as_ref()
                    .map_or("NULL".into(), |name| self.string("other_name", name.value.clone()));
                self.shared.has_scales = true;
                self.call_on(class.owner(), "H5DSset_scale", &format!(", {name}"));
            }
            Action::AttachScale(attachment) => self.call_on_scale(attachment, "H5DSattach_scale"),
            Action::DetachScale(attachment) => self.call_on_scale(attachment, "H5DSdetach_scale"),
            Action::Barrier(on) => self.call_mpi("MPI_Barrier", &communicator(on), &on.to_string()),
            Action::Mpi(step) => self.mpi(step),
        }
    }

    /// Makes a named communicator, before the first step.
    pub fn split(&mut self, name: &str, division: &Division) {
        let variable = communicator(&Communicator::Split(name.into()));
        self.code.line(format!("{variable} = MPI_COMM_NULL;"));
        let colour = match division {
            Division::Colour(colour) => self.shared.exprs.operand(colour),
            Division::Hosts => {
                let arguments = format!(
                    "MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &{variable}"
                );
                return self.call_mpi("MPI_Comm_split_type", &arguments, name);
            }
            Division::Grid(Grid { parent: of, shape, is_periodic }) => {
                let (parent, sizes) = (communicator(of), text::join(&shape.value, ", "));
                let periods = text::join(is_periodic.iter().copied().map(u8::from), ", ");
                let arguments = format!(
                    "{parent}, {}, (int[]){{{sizes}}}, (int[]){{{periods}}}, 0, &{variable}",
                    shape.len()
                );
                if !matches!(of, Communicator::Split(_)) {
                    return self.call_mpi("MPI_Cart_create", &arguments, name);
                }
                self.code.begin(&format!("if ({parent} != MPI_COMM_NULL)"));
                self.call_mpi("MPI_Cart_create", &arguments, name);
                return self.code.end();
            }
        };
        self.call_mpi(
            "MPI_Comm_split",
            &format!("MPI_COMM_WORLD, {colour} < 0 ? MPI_UNDEFINED : {colour}, rank, &{variable}"),
            name,
        );
    }

    /// Prints an MPI call. Unless the plan has MPI steps, MPI ends the job on an error of its own;
    /// a result is then checked only where a fault can set it.
    fn call_mpi(&mut self, call: &str, arguments: &str, object: &str) {
        if self.shared.has_mpi_steps {
            self.try_mpi(call, arguments, object);
        } else if self.shared.faults.iter().any(|fault| {
            fault.call.name() == call && matches!(fault.effect, Effect::Fail | Effect::FailAfter)
        }) {
            self.shared.helpers.insert("check");
            self.code.line(format!(
                "CHECK({call}({arguments}) == MPI_SUCCESS ? 0 : -1, {});",
                literal(object)
            ));
        } else {
            self.code.line(format!("{call}({arguments});"));
        }
    }

    /// Prints an audit, whose file is open as `file`.
    pub fn audit(&mut self, audit: &Audit) {
        let Audit { object, data, action, .. } = audit;
        if let Action::AttachScale(Attachment { scale, dimension, .. }) =
            self.shared.actions[*action]
        {
            let (dataset, scale) = (self.name(object.owner()), self.other_name(scale));
            return self.call_helper(
                "find_scale",
                format!("file, {dataset}, {scale}, {}", self.shared.exprs.number(dimension)),
            );
        }
        let names = match object.parent.as_deref().filter(|_| object.kind == Kind::Attribute) {
            Some(owner) => {
                let owner =
                    if owner.kind == Kind::File { "\"/\"".into() } else { self.name(owner) };
                format!("{owner}, {}, {}", self.name(object), self.label(object))
            }
            None => self.name(object),
        };
        let (helper, data) = match (object.kind, data) {
            (Kind::Attribute, Some(data)) => {
                ("verify_attribute", format!(", {}, rank", self.data(data)))
            }
            (Kind::Attribute, None) => ("find_attribute", String::new()),
            (_, Some(data)) => ("verify_dataset", format!(", {}, rank", self.data(data))),
            (Kind::Link, None) => ("find_link", String::new()),
            (_, None) => ("find_object", String::new()),
        };
        self.call_helper(helper, format!("file, {names}{data}"));
    }

    /// Opens the audit's file around `work`.
    pub fn reading(&mut self, audit: &Audit, work: impl FnOnce(&mut Self)) {
        let file = audit.object.file();
        self.open_file(file, "H5Fopen", "H5F_ACC_RDONLY", &audit.open, true);
        work(self);
        let name = self.name(file);
        self.code.guarded("if (file >= 0)", &format!("CHECK(H5Fclose(file), {name});"));
    }

    pub fn call_helper(&mut self, helper: &'static str, arguments: String) {
        self.shared.helpers.insert(helper);
        self.code.line(format!("{helper}({arguments});"));
    }

    fn open_file(&mut self, file: &Object, call: &str, flags: &str, open: &Open, is_audit: bool) {
        let name = self.name(file);
        let id = if is_audit { self.local("file").into() } else { self.id(file, false) };
        let (fapl, function) = (self.local("fapl"), self.shared.accesses.function(open));
        self.code.line(format!("{fapl} = {function}();"));
        let unless = if open.driver.uses_mpi() { "fapl < 0 ? -1 : " } else { "" };
        self.code.line(format!("{id} = {unless}CHECK({call}({name}, {flags}, {fapl}), {name});"));
        self.code.line(format!("H5Pclose({fapl});"));
    }

    /// Opens or creates something in its parent, unless that failed to open.
    fn open(&mut self, object: &Object, call: &str, more: &[&str]) {
        let id = self.id(object, false);
        self.open_as(&id, object, call, more);
    }

    fn open_as(&mut self, id: &str, object: &Object, call: &str, more: &[&str]) {
        let (parent, name, label) =
            (self.id(object.owner(), true), self.name(object), self.label(object));
        self.code.line(format!(
            "{id} = {parent} < 0 ? -1 : CHECK({call}({parent}, {name}, {}), {label});",
            more.join(", ")
        ));
    }

    /// Creates a dataset or an attribute in `space`, which is then closed.
    fn create(
        &mut self,
        object: &Object,
        element: &Type,
        committed: &Option<Object>,
        call: &str,
        more: &[&str],
    ) {
        let datatype = match committed {
            Some(committed) => {
                let (file, path, id) =
                    (self.id(object.file(), true), self.other_name(committed), self.local("other"));
                self.code.line(format!(
                    "{id} = {file} < 0 ? -1 : CHECK(H5Topen2({file}, {path}, {DEFAULT}), {path});"
                ));
                id.into()
            }
            None => self.datatype(element),
        };
        self.open(object, call, &[&[datatype.as_str()], more].concat());
        self.code.line("H5Sclose(space);");
        if committed.is_some() {
            self.code.guarded("if (other >= 0)", "H5Tclose(other);");
        }
    }

    /// The name of a step's second object, which has a buffer of its own.
    fn other_name(&mut self, object: &Object) -> String {
        self.string("other_name", object.name.value.clone())
    }

    /// The identifier of a step's second object. One that is looked up by name is copied, since the first needs the buffers.
    fn other_id(&mut self, object: &Object) -> String {
        let id = self.id(object, true);
        if !id.starts_with('*') {
            return id;
        }
        self.code.line(format!("other = {id};"));
        self.local("other").into()
    }

    /// The place of an object's next further identifier, or of its last one.
    fn further_id(&mut self, object: &Object, is_new: bool) -> String {
        self.shared.helpers.extend(["handle", "another"]);
        format!(
            "*another({}, {}, {})",
            self.name(object.file()),
            self.label(object),
            u8::from(is_new)
        )
    }

    /// Makes the `call` that is given the identifier of the object's owner, and the object's name.
    fn call_in_owner(&mut self, object: &Object, call: impl FnOnce(&str, &str) -> String) {
        let (id, name, label) =
            (self.id(object.owner(), true), self.name(object), self.label(object));
        self.code
            .guarded(&format!("if ({id} >= 0)"), &format!("CHECK({}, {label});", call(&id, &name)));
    }

    fn call_on_scale(&mut self, Attachment { record, scale, dimension }: &Attachment, call: &str) {
        let (scale, id, label) =
            (self.other_id(scale), self.id(record.owner(), true), self.label(record.owner()));
        let call = format!(
            "CHECK({call}({id}, {scale}, {}), {label});",
            self.shared.exprs.number(dimension)
        );
        self.shared.has_scales = true;
        self.code.guarded(&format!("if ({id} >= 0 && {scale} >= 0)"), &call);
    }

    fn call_on(&mut self, object: &Object, call: &str, more: &str) {
        let (id, label) = (self.id(object, true), self.label(object));
        self.code
            .guarded(&format!("if ({id} >= 0)"), &format!("CHECK({call}({id}{more}), {label});"));
    }
}

/// The letter of the kind's calls.
fn initial(kind: Kind) -> char {
    match kind {
        Kind::File => 'F',
        Kind::Group => 'G',
        Kind::Dataset => 'D',
        Kind::Attribute => 'A',
        Kind::Datatype => 'T',
        Kind::Link => 'L',
    }
}

fn open_call(kind: Kind) -> &'static str {
    match kind {
        Kind::Dataset => "H5Dopen2",
        Kind::Attribute => "H5Aopen",
        _ => "H5Gopen2",
    }
}

fn mode(transfer: Transfer) -> &'static str {
    match transfer {
        Transfer::Collective => "H5FD_MPIO_COLLECTIVE",
        Transfer::Independent => "H5FD_MPIO_INDEPENDENT",
    }
}
