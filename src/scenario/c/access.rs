//! A function for each way in which files are opened.

use serde::Serialize;

use super::code::Code;
use super::text::literal;
use crate::scenario::plan::{Access, Communicator, Driver, Format, Member, Open, Split};

#[derive(Default)]
pub struct Accesses(Vec<Function>);

#[derive(Serialize)]
pub struct Function {
    name: String,
    body: String,
    #[serde(skip)]
    family: &'static str,
}

impl Accesses {
    /// The name of the function that makes the access list for `open`.
    pub fn function(&mut self, open: &Open) -> &str {
        let body = body(open).to_string();
        let at = self.0.iter().position(|known| known.body == body).unwrap_or_else(|| {
            let family = match open.driver {
                Driver::Sec2 => "sec2",
                Driver::Mpio => "mpio",
                driver if driver.uses_mpi() => "split_mpio",
                Driver::Split(_) => "split_sec2",
            };
            let name = match self.0.iter().filter(|known| known.family == family).count() {
                0 => format!("{family}_access"),
                earlier => format!("{family}_access_{}", earlier + 1),
            };
            self.0.push(Function { name, body, family });
            self.0.len() - 1
        });
        &self.0[at].name
    }

    pub fn functions(&self) -> &[Function] {
        &self.0
    }
}

pub fn communicator(communicator: &Communicator) -> String {
    match communicator {
        Communicator::Split(name) => format!("comm_{name}"),
        predefined => predefined.to_string(),
    }
}

/// What `access` needs of HDF5 beyond 1.10.5: a condition for the preprocessor, and the lack in words.
pub fn requirements(access: &Access) -> impl Iterator<Item = (String, String)> {
    let bounds = access.libver.into_iter().flat_map(<[Format; 2]>::from).filter_map(|bound| {
        let version = match bound {
            Format::V112 => "1, 12, 0",
            Format::V114 => "1, 14, 0",
            Format::V200 => "2, 0, 0",
            _ => return None,
        };
        Some((
            format!("!H5_VERSION_GE({version})"),
            format!("this HDF5 is too old for libver {bound}"),
        ))
    });
    let locking = access.file_locking.map(|_| {
        let condition =
            "!H5_VERSION_GE(1, 10, 7) || (H5_VERSION_GE(1, 12, 0) && !H5_VERSION_GE(1, 12, 1))";
        (condition.into(), "file_locking needs HDF5 1.10.7 or 1.12.1".into())
    });
    bounds.chain(locking)
}

fn body(open: &Open) -> Code {
    let (access, mut code) = (&open.access, Code::default());
    let members = match open.driver {
        Driver::Sec2 => vec![("fapl", Member::Sec2)],
        Driver::Mpio => vec![("fapl", Member::Mpio)],
        Driver::Split(Split { meta, raw }) if meta == raw => vec![("member", meta)],
        Driver::Split(Split { meta, raw }) => vec![("meta", meta), ("raw", raw)],
    };
    let others: Vec<_> =
        members.iter().map(|&(list, _)| list).filter(|&list| list != "fapl").collect();
    let lists = || ["fapl"].iter().chain(&others);
    let made = lists().map(|list| format!("{list} = H5Pcreate(H5P_FILE_ACCESS)"));
    code.line(format!("hid_t {};", crate::util::text::join(made, ", ")));

    let has_hints = !access.hints.is_empty() && open.driver.uses_mpi();
    if has_hints {
        code.line("MPI_Info info;");
        code.line("MPI_Info_create(&info);");
        for (name, value) in &access.hints {
            code.line(format!("MPI_Info_set(info, {}, {});", literal(name), literal(value)));
        }
    }
    if let Some(lock) = access.file_locking {
        lists().for_each(|list| {
            set(&mut code, format!("H5Pset_file_locking({list}, {}, 0)", u8::from(lock)))
        });
    }
    for (list, member) in members {
        let (comm, info) =
            (communicator(&open.communicator), if has_hints { "info" } else { "MPI_INFO_NULL" });
        match member {
            Member::Sec2 => set(&mut code, format!("H5Pset_fapl_sec2({list})")),
            // It communicates; and without it, the file would be opened through sec2.
            Member::Mpio => code.guarded(
                &format!("if (CHECK(H5Pset_fapl_mpio({list}, {comm}, {info}), \"fapl\") < 0)"),
                "return -1;",
            ),
        }
    }
    if let (Some(meta), Some(raw)) = (others.first(), others.last()) {
        set(&mut code, format!("H5Pset_fapl_split(fapl, \".meta\", {meta}, \".raw\", {raw})"));
    }
    tune(&mut code, access);
    others.iter().for_each(|list| code.line(format!("H5Pclose({list});")));
    if has_hints {
        code.line("MPI_Info_free(&info);");
    }
    code.line("return fapl;");
    code
}

fn set(code: &mut Code, call: String) {
    code.line(format!("CHECK({call}, \"fapl\");"));
}

fn tune(code: &mut Code, access: &Access) {
    if let Some((low, high)) = access.libver {
        let [low, high] = [low, high].map(|bound| bound.to_string().to_uppercase());
        set(code, format!("H5Pset_libver_bounds(fapl, H5F_LIBVER_{low}, H5F_LIBVER_{high})"));
    }
    if let Some(bytes) = access.sieve_buffer {
        set(code, format!("H5Pset_sieve_buf_size(fapl, {bytes})"));
    }
    if let Some(bytes) = access.chunk_cache {
        code.line("size_t slots;");
        code.line("double weight;");
        set(code, "H5Pget_cache(fapl, NULL, &slots, NULL, &weight)".into());
        set(code, format!("H5Pset_cache(fapl, 0, slots, {bytes}, weight)"));
    }
    if let Some(collective) = access.collective_metadata_reads {
        set(code, format!("H5Pset_all_coll_metadata_ops(fapl, {})", u8::from(collective)));
    }
    if let Some(collective) = access.collective_metadata_writes {
        set(code, format!("H5Pset_coll_metadata_write(fapl, {})", u8::from(collective)));
    }
    if access.metadata_cache.or(access.dirty_bytes).is_some() {
        code.line("H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};");
        set(code, "H5Pget_mdc_config(fapl, &cache)".into());
        if let Some(bytes) = access.metadata_cache {
            code.line("cache.set_initial_size = 1;");
            code.line(format!("cache.initial_size = cache.min_size = cache.max_size = {bytes};"));
        }
        if let Some(bytes) = access.dirty_bytes {
            code.line(format!("cache.dirty_bytes_threshold = {bytes};"));
        }
        set(code, "H5Pset_mdc_config(fapl, &cache)".into());
    }
    if let Some(bytes) = access.metadata_block {
        set(code, format!("H5Pset_meta_block_size(fapl, {bytes})"));
    }
    if access.cache_image == Some(true) {
        code.line(
            "H5AC_cache_image_config_t image = {.version = H5AC__CURR_CACHE_IMAGE_CONFIG_VERSION};",
        );
        set(code, "H5Pget_mdc_image_config(fapl, &image)".into());
        code.line("image.generate_image = 1;");
        set(code, "H5Pset_mdc_image_config(fapl, &image)".into());
    }
    if let Some(alignment) = access.alignment {
        set(
            code,
            format!("H5Pset_alignment(fapl, {}, {})", alignment.threshold, alignment.boundary),
        );
    }
}
