//! Which variables may be shown, and what a secret looks like.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::pattern;

/// How the names start of the variables that tune HDF5, an MPI or a network library.
const ALLOWED: [&str; 20] = [
    "HDF5_",
    "H5FD_",
    "OMPI_MCA_",
    "PMIX_MCA_",
    "PRTE_MCA_",
    "MPIR_CVAR_",
    "MPICH_",
    "HYDRA_",
    "MV2_",
    "MVP_",
    "I_MPI_",
    "ROMIO_",
    "FI_",
    "UCX_",
    "UCC_",
    "HCOLL_",
    "PSM2_",
    "PSM3_",
    "OMP_",
    "LD_PRELOAD",
];
/// A name is a secret's if it has one of the first anywhere, or one of the second as a word.
const TELLING: [&str; 8] =
    ["TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "APIKEY", "ACCESSKEY", "PRIVATE"];
const TELLING_WORDS: [&str; 8] =
    ["KEY", "PASS", "AUTH", "AUTHORIZATION", "COOKIE", "JWT", "PAT", "CREDS"];
/// A shorter value would be found in all sorts of text.
const MIN_LENGTH: usize = 6;

/// Secrets that are known by their form. Where there is a group, the secret is that group.
pub static FORMS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    const NAME: &str = "(?i:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|secret)[_-]?key)";
    let word = TELLING_WORDS.join("|");
    let forms = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\z)",
        r"(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|pypi-Ag)[A-Za-z0-9_-]{12,}",
        r"(?-u:\b)(?:(?:hf_|npm_|sk-|AIza)[A-Za-z0-9_-]{30,}|A[KS]IA[A-Z0-9]{16})",
        r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
        r#"://([^\s/@:"']*:[^\s/"']+)@"#,
        r"(?:[Bb]earer|Authorization: Basic) ([A-Za-z0-9_.~+/=-]{12,})",
        &format!(r#"{NAME}["']? *[=:] *"([^"\n]{{6,}})""#),
        &format!(r#"{NAME}["']? *[=:] *'([^'\n]{{6,}})'"#),
        &format!(r#"{NAME}["']?(?:=|: )["']?([^\s"'`,;&(){{}}\[\]]{{6,}})"#),
        &format!(r#"--[\w-]*{NAME} +([^\s"'-][^\s"']{{5,}})"#),
        r#"(?i:passw(?:or)?d|passphrase) *[=:] *([^\s"'(]{6,})(?:[\s"']|\z)"#,
        r#"--account(?:=| +)["']?([^\s"']+)"#,
        &format!(r#"(?-u:\b)(?:[A-Z0-9]+_)*(?:{word})(?:_[A-Z0-9]+)*=["']?([^\s"']{{6,}})"#),
    ];
    forms.map(pattern).into()
});

/// Whether a variable or a flag of this name holds a secret.
pub fn is_secrets_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    // PWD alone is the working directory.
    TELLING.iter().any(|part| name.contains(part))
        || name.ends_with("_PWD")
        || name.ends_with("-PWD")
        || words.any(|word| TELLING_WORDS.contains(&word))
}

pub fn is_secret(name: &str, value: &str) -> bool {
    is_secrets_name(name) || FORMS.iter().any(|form| form.is_match(value))
}

/// Whether a variable goes into a bundle unasked.
pub fn is_public(name: &str, value: &str) -> bool {
    // Such as OMPI_MCA_plm_slurm_args, which has another command's arguments.
    let has_arguments = name.to_ascii_uppercase().ends_with("_ARGS");
    ALLOWED.iter().any(|start| name.starts_with(start)) && !has_arguments && !is_secret(name, value)
}

/// Whether a variable goes into a run's own report. Those that name the user's directories and modules
/// stay there.
pub fn is_reported(name: &str, value: &str) -> bool {
    let finds_libraries = ["LD_LIBRARY_PATH", "LOADEDMODULES"].contains(&name);
    is_public(name, value) || (finds_libraries && !is_secret(name, value))
}

/// What to look for, to find the secrets among these variables. Those with a form need no list.
pub fn among(variables: &[(String, String)]) -> impl Iterator<Item = String> {
    let secrets = variables.iter().filter(|(name, _)| is_secrets_name(name));
    secrets.flat_map(|(_, value)| pieces(value))
}

/// The secrets given as `--token VALUE` or `TOKEN=VALUE` on a command line, and in any script on it.
pub fn in_command(words: &[String]) -> Vec<String> {
    let scripts =
        words.iter().filter_map(|word| shlex::split(word)).filter(|parts| parts.len() > 1);
    let flags = words
        .iter()
        .tuple_windows()
        .filter(|(flag, _)| flag.starts_with('-') && !flag.contains('='));
    let pairs =
        flags.map(|(flag, value)| (&**flag, &**value)).filter(|(_, value)| !value.starts_with('-'));
    let assignments = words
        .iter()
        .filter_map(|word| word.split_once('=').filter(|(name, _)| !name.contains(' ')));
    pairs
        .chain(assignments)
        .filter(|(name, _)| is_secrets_name(name))
        .flat_map(|(_, value)| pieces(value))
        .chain(scripts.flat_map(|script| in_command(&script)))
        .collect()
}

fn pieces(value: &str) -> impl Iterator<Item = String> {
    value.lines().map(str::trim).filter(|line| line.len() >= MIN_LENGTH).map(String::from)
}
