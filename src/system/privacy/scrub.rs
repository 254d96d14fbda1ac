//! Takes what is private out of text. Each name has one stand-in, wherever it is found.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex, RegexBuilder, escape};

use super::paths::Paths;
use super::secrets::FORMS;
use super::{Private, addresses, pattern};
use crate::system::stack::settings;
use crate::util::{os, text};

pub const WITHHELD: &str = "WITHHELD";
const DOMAIN: &str = "site.example";
const HIDDEN: &str = "hidden";
/// Names that give no one away, and are words of the trade: `--allow-run-as-root` must stay as it is.
const COMMON: &str = "root user admin guest nobody localhost host node login ubuntu debian runner docker \
    worker debug mpi mpich openmpi hdf5 h5repro test run fix gdb main data file build rank ranks system \
    hang crash corrupt error timeout unusable pass";
/// A name of this length is replaced inside other words too.
const DISTINCTIVE: usize = 5;

/// Where a library's account of its build names who built it, and where.
static BUILDER: LazyLock<Regex> = LazyLock::new(|| {
    let line = r"(?m)^([ \t]*(?:Configured by|Built by|Configure host|Built host|Uname information): )(.+)$";
    pattern(line)
});

pub struct Scrubber {
    secrets: Vec<String>,
    /// Each matches a variable's name, and then its value as the last group.
    assignments: Vec<Regex>,
    paths: Paths,
    /// Words that look like paths or addresses, and are known to be neither.
    kept: BTreeSet<String>,
    /// The longest first.
    names: Option<Regex>,
    /// By the name in lower case.
    stand_ins: BTreeMap<String, String>,
    /// The names that are too common to be replaced.
    pub spared: BTreeSet<String>,
}

impl Scrubber {
    /// The values of all of its `variables` are withheld. `words` are more names to replace.
    pub fn new(
        private: &Private,
        words: &[String],
        kept: BTreeSet<String>,
    ) -> Result<Self, regex::Error> {
        let is_common = |name: &str| COMMON.split(' ').any(|word| word.eq_ignore_ascii_case(name));
        let is_telling = |name: &&str| name.len() > 1 && !is_common(name);
        let short = |host| {
            str::split(host, '.').next().filter(|name| name.parse::<u8>().is_err()).unwrap_or(host)
        };
        let mut stand_ins = BTreeMap::new();
        let mut give = |name: &str, stand_in: String| {
            _ = stand_ins.entry(name.to_lowercase()).or_insert(stand_in)
        };

        let users = private.users.iter().map(String::as_str).filter(is_telling);
        for (number, user) in (1..).zip(users) {
            give(user, if number == 1 { "user".into() } else { format!("user{number}") });
        }
        let accounts = private.accounts.iter().map(String::as_str).filter(is_telling);
        accounts.for_each(|account| give(account, "account".into()));
        let machines = private.hosts.iter().map(|host| short(host)).unique().collect_vec();
        for host in &private.hosts {
            let number = machines.iter().position(|&name| name == short(host)).unwrap_or(0) + 1;
            [host, short(host)]
                .into_iter()
                .filter(is_telling)
                .for_each(|name| give(name, format!("host{number}")));
        }
        let domains =
            private.hosts.iter().filter(|host| short(host) != *host).flat_map(|host| domains(host));
        domains.for_each(|domain| give(domain, DOMAIN.into()));
        (1..)
            .zip(words.iter().filter(|word| !word.is_empty()))
            .for_each(|(number, word)| give(word, format!("{HIDDEN}{number}")));

        let longest_first = |all: Vec<&String>| {
            all.into_iter().sorted_by_key(|name| usize::MAX - name.len()).cloned().collect_vec()
        };
        let names = longest_first(stand_ins.keys().collect()).into_iter().map(|name| escape(&name));
        let names = Some(names.format("|").to_string()).filter(|names| !names.is_empty());
        let names = names.map(|names| {
            RegexBuilder::new(&names).case_insensitive(true).size_limit(1 << 30).build()
        });
        let workdir = private.workdir.as_ref().map(os::lossy);
        let directories = private.homes.iter().chain(&private.directories).chain(&workdir);
        let assignment = |(name, value): &(String, String)| {
            // As a shell or YAML would quote it, or else as it is.
            let forms = [text::shell_line([value]), format!("{value:?}"), value.clone()]
                .map(|form| escape(&form));
            Regex::new(&format!(
                r#"(?-u:\b){}["']?(?:=|: *)["']?({})(?:\W|\z)"#,
                escape(name),
                forms.join("|")
            ))
        };
        let given = private.variables.iter().filter(|(_, value)| !value.is_empty());
        Ok(Self {
            secrets: longest_first(
                private.secrets.iter().filter(|secret| !is_common(secret)).collect(),
            ),
            assignments: given.map(assignment).try_collect()?,
            paths: Paths::new(directories.map(String::as_str))?,
            kept,
            names: names.transpose()?,
            stand_ins,
            spared: private
                .users
                .iter()
                .chain(&private.hosts)
                .filter(|name| is_common(name))
                .cloned()
                .collect(),
        })
    }

    /// Scrubs prose or a log.
    pub fn text(&self, text: &str) -> String {
        self.without_names(&self.paths.in_text(&self.without_secrets(text), &self.kept))
    }

    /// Scrubs C, YAML or a name, in which most slashes are no path's.
    pub fn code(&self, code: &str) -> String {
        self.without_names(&self.paths.in_code(&self.without_secrets(code)))
    }

    /// Scrubs text that is one path.
    pub fn path(&self, path: &str) -> String {
        self.without_names(&self.paths.shorten(&self.without_secrets(path)))
    }

    fn without_secrets(&self, text: &str) -> String {
        let mut text = self
            .secrets
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, WITHHELD));
        for form in self.assignments.iter().chain(&*FORMS) {
            let withhold = |found: &Captures| {
                let (whole, secret) =
                    (found.get_match(), found.get(1).unwrap_or(found.get_match()));
                format!(
                    "{}{WITHHELD}{}",
                    &text[whole.start()..secret.start()],
                    &text[secret.end()..whole.end()]
                )
            };
            text = form.replace_all(&text, withhold).into_owned();
        }
        let withhold = |line: &Captures| match settings::is_generator(&line[2]) {
            true => line[0].to_owned(),
            false => format!("{}{WITHHELD}", &line[1]),
        };
        BUILDER.replace_all(&text, withhold).into_owned()
    }

    /// An e-mail address goes first, while it still has its domain. A host that is known by its IP
    /// address gets a host's stand-in.
    fn without_names(&self, text: &str) -> String {
        addresses::without_ip(&self.rename(&addresses::without_mail(text)), &self.kept)
    }

    fn rename(&self, text: &str) -> String {
        let (mut renamed, mut done, mut from) = (String::new(), 0, 0);
        while let Some(found) = self.names.as_ref().and_then(|names| names.find_at(text, from)) {
            let end = found.end();
            let (before, name, after) = (&text[..found.start()], found.as_str(), &text[end..]);
            let stand_in =
                self.stand_ins.get(&name.to_lowercase()).map_or(WITHHELD, String::as_str);
            if !is_whole(before, name, after) && !stand_in.starts_with(HIDDEN) {
                from = text.ceil_char_boundary(found.start() + 1);
                continue;
            }
            renamed.extend([&text[done..found.start()], stand_in]);
            done = end + if stand_in.starts_with("host") { domain_length(after) } else { 0 };
            from = done;
        }
        renamed + &text[done..]
    }
}

/// Whether what was found is the name, and not by chance a part of another word.
fn is_whole(before: &str, name: &str, after: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    // A colour's code ends in a letter, and so does an escape such as \n.
    let code =
        before.strip_suffix('m').map(|rest| rest.trim_end_matches(|c| is_digit(c) || c == ';'));
    let is_after_escape =
        code.is_some_and(|rest| rest.ends_with('[')) || before.chars().rev().nth(1) == Some('\\');
    let starts_word = is_after_escape || !before.ends_with(char::is_alphanumeric);
    match name.chars().count() {
        // node1 is not node10.
        _ if name.ends_with(is_digit) && after.starts_with(is_digit) => false,
        DISTINCTIVE.. => true,
        _ => starts_word && !after.starts_with(char::is_alphanumeric),
    }
}

/// The length of the domain after a host's name, such as `.cluster.example.org` but not `.data.h5`.
fn domain_length(after: &str) -> usize {
    static AFTER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)\A(?:\.[a-z][a-z0-9-]*)+\.[a-z]{2,}(?-u:\b)"));
    AFTER.find(after).map_or(0, |domain| domain.len())
}

/// The domains that a host is in, except those like `org` and `ac.uk`.
fn domains(host: &str) -> impl Iterator<Item = &str> {
    let all = host.match_indices('.').map(|(dot, _)| &host[dot + 1..]);
    all.filter(|domain| domain.contains('.') && domain.len() > "edu.au".len())
}
