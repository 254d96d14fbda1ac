//! Replaces e-mail and IP addresses.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::pattern;

const MAIL: &str = "EMAIL-ADDRESS";
const IP: &str = "IP-ADDRESS";

/// Four numbers, or more, with dots between them.
static DOTTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"[0-9]+(?:\.[0-9]+){3,}"));

/// The words in a version's text that could be taken for addresses.
pub fn lookalikes(version: &str) -> impl Iterator<Item = String> {
    DOTTED.find_iter(version).map(|found| found.as_str().into())
}

pub fn without_mail(text: &str) -> String {
    static ADDRESS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"([\w.%+-]+)@(?:[\w-]+\.)+[A-Za-z]{2,}(?-u:\b)"));
    let replace = |found: &Captures| {
        // Hydra starts its messages with `[mpiexec@HOST]` or `[proxy:0:1@HOST]`.
        let is_hydras = text[found.get_match().end()..].starts_with(']')
            && (&found[1] == "mpiexec" || found[1].parse::<u32>().is_ok());
        if is_hydras { &found[0] } else { MAIL }.to_owned()
    };
    ADDRESS.replace_all(text, replace).into_owned()
}

/// Replaces all but the machine's own loopback address. `versions` stay too.
pub fn without_ip(text: &str, versions: &BTreeSet<String>) -> String {
    static BEFORE_VERSION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?ix) (?: \.so\. | \bv
              | \b(?:version|release|hdf5(?:-parallel)?|(?:open)?mpi|mpich|mvapich2?|linux|gcc|icc|ifort|intel|ucx|libfabric)
                [\ \t:/()-]+ ) \z",
        )
    });
    let text = without_ipv6(text);
    let replace = |found: &Captures| {
        let (word, before) = (&found[0], &text[..found.get_match().start()]);
        let lead = &before[before.floor_char_boundary(before.len().saturating_sub(80))..];
        let is_telling = |address: Ipv4Addr| !address.is_loopback() && !address.is_unspecified();
        let is_address = word.parse().is_ok_and(is_telling)
            && !versions.contains(word)
            && !BEFORE_VERSION.is_match(lead);
        if is_address { IP } else { word }.to_owned()
    };
    DOTTED.replace_all(&text, replace).into_owned()
}

fn without_ipv6(text: &str) -> String {
    // Global and local addresses start like this; `Face::add` and `12:30:45` don't.
    static START: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)(?-u:\b)(?:[23][0-9a-f]|f[c-f])[0-9a-f]{2}:[0-9a-f:.]{1,45}")
    });
    let replace = |found: &Captures| {
        // A port or a full stop may follow.
        let word = &found[0];
        match (1..=word.len()).rfind(|&end| word[..end].parse::<Ipv6Addr>().is_ok()) {
            Some(end) if word.contains(|c: char| c.is_ascii_digit()) => {
                format!("{IP}{}", &word[end..])
            }
            _ => word.into(),
        }
    };
    START.replace_all(text, replace).into_owned()
}
