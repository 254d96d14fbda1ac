//! Prints each action and each audit.

use super::access::communicator;
use super::function::Function;
use super::text::literal;
use crate::evidence::fault::Effect;
use crate::scenario::plan::{
    Action, AllocTime, Audit, Communicator, Creation, Division, Kind, Number, Object, Open,
    Transfer,
};

const DEFAULT: &str = "H5P_DEFAULT";

impl Function<'_, '_> {
    pub fn action(&mut self, action: &Action) {
        match action {
            Action::CreateFile { file, open, .. } => {
                self.open_file(file, "H5Fcreate", "H5F_ACC_TRUNC, H5P_DEFAULT", open, false)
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
            Action::CreateGroup { group, track_times } => {
                let creation = Creation { track_times: *track_times, ..Creation::default() };
                let (links, list) = (self.links(group), self.creation_list(group, &creation));
                self.open(group, "H5Gcreate2", &[links, list, DEFAULT]);
                self.close_list(list);
            }
            Action::CreateDataset { dataset, element, shape, creation } => {
                let (links, list) = (self.links(dataset), self.creation_list(dataset, creation));
                let space = self.space(dataset, shape, creation.max_shape.as_deref());
                let datatype = self.datatype(*element);
                self.open(dataset, "H5Dcreate2", &[&datatype, space, links, list, DEFAULT]);
                self.code.line("H5Sclose(space);");
                self.close_list(list);
            }
            Action::CreateAttribute { attribute, element, shape } => {
                let (space, datatype) =
                    (self.space(attribute, shape, None), self.datatype(*element));
                self.open(attribute, "H5Acreate2", &[&datatype, space, DEFAULT, DEFAULT]);
                self.code.line("H5Sclose(space);");
            }
            Action::Open(object) => self.open(object, open_call(object.kind), &[DEFAULT]),
            Action::Close(object) => {
                self.call_on(object, &format!("H5{}close", initial(object.kind)), "")
            }
            Action::Flush(file) => self.call_on(file, "H5Fflush", ", H5F_SCOPE_GLOBAL"),
            Action::SetExtent { dataset, shape } => {
                // After a mistake, the file may hold another dataset's header.
                let room = Some(self.shared.dimensions).filter(|&most| most > shape.len());
                let extent = format!(
                    ", (hsize_t[{}]){}",
                    crate::util::text::join(room, ""),
                    self.shared.exprs.list(shape)
                );
                self.call_on(dataset, "H5Dset_extent", &extent);
            }
            Action::Write { object, data, transfer, verify }
            | Action::Read { object, data, transfer, verify } => {
                let (id, label, data) =
                    (self.id(object, true), self.label(object), self.data(data));
                let transfer = match transfer {
                    Transfer::Collective => "H5FD_MPIO_COLLECTIVE",
                    Transfer::Independent => "H5FD_MPIO_INDEPENDENT",
                };
                let (helper, more) = match (action, object.kind) {
                    (Action::Write { .. }, Kind::Attribute) => ("write_attribute", String::new()),
                    (Action::Write { .. }, _) => ("write_dataset", format!(", {transfer}")),
                    (_, Kind::Attribute) => ("read_attribute", ", \"read\", rank".into()),
                    _ => (
                        "read_dataset",
                        format!(
                            ", {transfer}, {}, rank",
                            if *verify { "\"read\"" } else { "NULL" }
                        ),
                    ),
                };
                self.call_helper(helper, format!("{id}, {label}, {data}{more}"));
            }
            Action::DeleteLink(object) => {
                let (file, path) = (self.id(object.file(), true), self.name(object));
                let call = format!("CHECK(H5Ldelete({file}, {path}, {DEFAULT}), {path});");
                self.code.guarded(&format!("if ({file} >= 0)"), &call);
            }
            Action::Barrier(on) => self.call_mpi("MPI_Barrier", &communicator(on), &on.to_string()),
            Action::Mpi(step) => self.mpi(step),
        }
    }

    /// Splits the world, before the first step.
    pub fn split(&mut self, name: &str, division: &Division) {
        let variable = communicator(&Communicator::Split(name.into()));
        self.code.line(format!("{variable} = MPI_COMM_NULL;"));
        let Division::Colour(colour) = division else {
            let arguments =
                format!("MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &{variable}");
            return self.call_mpi("MPI_Comm_split_type", &arguments, name);
        };
        let colour = self.shared.exprs.operand(colour);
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
        let Audit { object, data, .. } = audit;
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
        let parent = self.id(object.parent.as_deref().unwrap_or(object), true);
        let (name, label, id) = (self.name(object), self.label(object), self.id(object, false));
        self.code.line(format!(
            "{id} = {parent} < 0 ? -1 : CHECK({call}({parent}, {name}, {}), {label});",
            more.join(", ")
        ));
    }

    fn call_on(&mut self, object: &Object, call: &str, more: &str) {
        let (id, label) = (self.id(object, true), self.label(object));
        self.code
            .guarded(&format!("if ({id} >= 0)"), &format!("CHECK({call}({id}{more}), {label});"));
    }

    fn links(&mut self, object: &Object) -> &'static str {
        if !object.name.outline().contains('/') {
            return DEFAULT;
        }
        self.shared.helpers.insert("lcpl");
        "lcpl"
    }

    fn space(
        &mut self,
        object: &Object,
        shape: &[Number],
        limits: Option<&Vec<Option<Number>>>,
    ) -> &'static str {
        let (label, space, exprs) = (self.label(object), self.local("space"), &self.shared.exprs);
        let limit = |limit: &Option<Number>| {
            limit.as_ref().map_or("H5S_UNLIMITED".into(), |n| exprs.number(n))
        };
        let limits = limits.map_or("NULL".into(), |limits| {
            format!("(hsize_t[]){{{}}}", crate::util::text::join(limits.iter().map(limit), ", "))
        });
        let call = match shape.len() {
            0 => "H5Screate(H5S_SCALAR)".into(),
            dimensions => format!(
                "H5Screate_simple({dimensions}, (hsize_t[]){}, {limits})",
                exprs.list(shape)
            ),
        };
        self.code.line(format!("{space} = CHECK({call}, {label});"));
        space
    }

    fn creation_list(&mut self, object: &Object, creation: &Creation) -> &'static str {
        let Creation { max_shape: _, chunk, deflate, alloc_time, fill_time, track_times } =
            creation;
        let exprs = &self.shared.exprs;
        let alloc_time = alloc_time.map(|time| {
            if time == AllocTime::Incremental { "incr".into() } else { time.to_string() }
        });
        let settings = [
            (
                "chunk",
                chunk
                    .as_ref()
                    .map(|chunk| format!("{}, (hsize_t[]){}", chunk.len(), exprs.list(chunk))),
            ),
            ("deflate", deflate.as_ref().map(|level| exprs.number(level))),
            (
                "alloc_time",
                alloc_time.map(|time| format!("H5D_ALLOC_TIME_{}", time.to_uppercase())),
            ),
            (
                "fill_time",
                fill_time.map(|time| format!("H5D_FILL_TIME_{}", time.to_string().to_uppercase())),
            ),
            ("obj_track_times", track_times.map(|track| u8::from(track).to_string())),
        ];
        if settings.iter().all(|(_, value)| value.is_none()) {
            return DEFAULT;
        }
        let (list, class) =
            if object.kind == Kind::Group { ("gcpl", "GROUP") } else { ("dcpl", "DATASET") };
        let (label, list) = (self.label(object), self.local(list));
        self.code.line(format!("{list} = H5Pcreate(H5P_{class}_CREATE);"));
        for (setting, value) in
            settings.into_iter().filter_map(|(setting, value)| Some((setting, value?)))
        {
            self.code.line(format!("CHECK(H5Pset_{setting}({list}, {value}), {label});"));
        }
        list
    }

    fn close_list(&mut self, list: &str) {
        if list != DEFAULT {
            self.code.line(format!("H5Pclose({list});"));
        }
    }
}

/// The letter of the kind's calls.
fn initial(kind: Kind) -> char {
    match kind {
        Kind::File => 'F',
        Kind::Group => 'G',
        Kind::Dataset => 'D',
        Kind::Attribute => 'A',
    }
}

fn open_call(kind: Kind) -> &'static str {
    match kind {
        Kind::File | Kind::Group => "H5Gopen2",
        Kind::Dataset => "H5Dopen2",
        Kind::Attribute => "H5Aopen",
    }
}
