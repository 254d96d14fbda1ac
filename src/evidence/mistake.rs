//! The rules that a job is checked against, and the mistakes that break them.

use serde::{Deserialize, Serialize};

use super::Origin;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// HDF5's rules are certainly broken.
    Error,
    Warning,
}

macro_rules! rules {
    ($($(#[$doc:meta])* $rule:ident: $severity:ident, $consequence:literal, $correction:literal;)*) => {
        /// The gravest come first. Reports and flags have their names, which never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[derive(strum::Display, strum::EnumMessage, strum::VariantArray)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum Rule { $($(#[$doc])* $rule),* }

        impl Rule {
            pub fn severity(self) -> Severity {
                match self { $(Self::$rule => Severity::$severity),* }
            }

            /// What breaking it leads to, and how to correct that.
            pub fn advice(self) -> [&'static str; 2] {
                match self { $(Self::$rule => [$consequence, $correction]),* }
            }
        }
    };
}

rules! {
    /// Some ranks skip a collective HDF5 call
    SkippedCall: Error,
        "The job can hang, or the change can be lost or damage the file.",
        "Make the call on all of the file's ranks. In a transfer, a rank with no data selects none.";
    /// Ranks make collective HDF5 calls in different orders
    CallOrder: Error,
        "The ranks put objects at different addresses, so the file is damaged or the job hangs.",
        "Make the same calls in the same order on all ranks. Sort any names that come from a set or a map.";
    /// Ranks give a collective HDF5 call different arguments
    CallArguments: Error,
        "The ranks disagree about what the file holds, so it is damaged or the job hangs.",
        "Give the same arguments on all ranks. Work out sizes and names together first, as with MPI_Allreduce.";
    /// Ranks open a file with different access properties
    AccessProperties: Error,
        "The ranks lay out the file or synchronise differently, so it is damaged or the job hangs.",
        "Set up the file access list in the same way on all ranks.";
    /// Ranks put different data in a compact dataset
    CompactData: Error,
        "Compact data is metadata, so the file gets one rank's copy, and the rest is lost.",
        "Write all of it, alike, on all ranks; or use a contiguous or chunked layout.";
    /// Ranks write to one file without opening it together
    UnsharedWriters: Error,
        "Each takes the file for its own, and they overwrite each other's metadata.",
        "Open it on one communicator with H5Pset_fapl_mpio, give each its own file, or take turns.";
    /// Ranks write different values to an attribute
    AttributeValues: Warning,
        "The file gets an arbitrary rank's value.",
        "Broadcast the value first, or keep one for each rank in a dataset.";
    /// Ranks write the same elements, in no order
    OverlappingWrites: Warning,
        "Which rank's data stays there is left to chance.",
        "Let each element be written by one rank. Leave ghost cells out of the selection.";
    /// A write, create, flush or close failed, and the program went on
    IgnoredFailure: Warning,
        "The file lacks what the program meant to put there.",
        "Remove the cause, and check what each call returns.";
    /// A split file is written through MPI-IO
    SplitFile: Warning,
        "HDF5 doesn't see that the members use MPI, so each rank acts as the only writer. The job can hang or lose data.",
        "Use one file, on the mpio driver.";
    /// Some ranks read metadata alone, although such reads are collective
    IndependentMetadataRead: Warning,
        "It works while the metadata is cached. Otherwise the job hangs, or reads the wrong bytes.",
        "Make the call on all ranks, or leave collective metadata reads off.";
    /// Ranks give a collective MPI call different roots, operations or sizes
    MpiArguments: Warning,
        "The result is undefined. With another MPI or size, the job hangs or fails.",
        "Give the same on all ranks, and check that none has skipped an earlier call.";
    /// Some ranks never make a collective MPI call
    UnfinishedCollective: Warning,
        "The ranks that make it can wait for ever, or have it meet a later call.",
        "Make the call on all ranks of the communicator.";
    /// An MPI request is never completed
    UnfinishedRequest: Warning,
        "Its data may never arrive, and MPI_Finalize can hang.",
        "Wait for each request before MPI_Finalize.";
    /// A file or an access list is still open at MPI_Finalize
    LeftOpen: Warning,
        "Each holds one of MPI's few communicators, and an open file may be incomplete after a crash.",
        "Close it when it has been used.";
    /// HDF5 has made a collective transfer independent
    CollectiveFallback: Warning,
        "The data is right, but on a parallel file system the transfer can be far slower.",
        "Transfer in the dataset's own datatype, without a transform, between simple dataspaces.";
}

/// What `--strict` and `--ignore` ask for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Strictness {
    /// Whether a warning is misuse too.
    pub is_strict: bool,
    pub ignored: Vec<Rule>,
}

/// One way in which a job has broken a rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mistake {
    pub rule: Rule,
    pub severity: Severity,
    pub summary: String,
    /// The ranks that have made it. Where ranks differ, those outside the majority; or with none, all.
    pub ranks: Vec<u32>,
    #[serde(flatten)]
    pub origin: Origin,
    pub call: Option<String>,
    pub object: Option<String>,
    pub file: Option<String>,
    /// How often it was made in one trial.
    pub count: u64,
    pub consequence: String,
    pub correction: String,
    /// The channel of its file or communicator, and for an MPI call its number there.
    #[serde(skip)]
    pub channel: (u64, Option<u32>),
}

impl Mistake {
    pub fn new(rule: Rule, summary: String, ranks: Vec<u32>, origin: Origin) -> Self {
        let ([consequence, correction], (call, object, file, channel)) =
            (rule.advice().map(Into::into), Default::default());
        Self {
            rule,
            severity: rule.severity(),
            summary,
            ranks,
            origin,
            call,
            object,
            file,
            count: 1,
            consequence,
            correction,
            channel,
        }
    }

    /// Whether the other is the same mistake, made again: by the same call, from the same line.
    pub fn is_repeated_by(&self, other: &Self) -> bool {
        let letters = |it: &Self| {
            it.object.as_ref().map(|name| name.replace(|letter: char| letter.is_ascii_digit(), ""))
        };
        (self.rule, &self.call, &self.origin) == (other.rule, &other.call, &other.origin)
            && (self.origin.source.is_some() || letters(self) == letters(other))
    }

    /// Such as `error: skipped-call, 3 times`.
    pub fn title(&self) -> String {
        let times = if self.count > 1 { format!(", {} times", self.count) } else { String::new() };
        format!("{}: {}{times}", self.severity, self.rule)
    }

    /// All about it, in sentences.
    pub fn explained(&self) -> String {
        format!("{}. {} {}", self.summary.trim_end_matches('.'), self.consequence, self.correction)
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    #[test]
    fn the_manual_has_every_rule_in_its_place() {
        let headings = include_str!("../../docs/mistakes.md")
            .lines()
            .filter_map(|line| line.strip_prefix("### "));
        assert!(headings.eq(super::Rule::VARIANTS.iter().map(ToString::to_string)));
    }
}
