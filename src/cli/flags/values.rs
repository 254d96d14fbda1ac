//! Parsers for the values of flags.

use std::ops::RangeInclusive;

use clap::builder::PossibleValue;
use strum::{EnumMessage, VariantArray};

use crate::evidence::mistake::Rule;
use crate::evidence::outcome::Outcome;
use crate::report::Format;
use crate::run::When;
use crate::scenario::Engine;
use crate::util::text;
use crate::workflow::Trust;
use crate::workflow::bundle::{Extra, Upstream};

pub fn count(range: RangeInclusive<u64>) -> clap::builder::RangedU64ValueParser<u32> {
    range.into()
}

/// Reads a probability, such as `0.05` or `5%`.
pub fn share(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let (number, scale) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
        let share = number.trim().parse::<f64>().ok().map(|number| number / scale);
        share
            .filter(|share| range.contains(share))
            .ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
    }
}

/// Lets flags take these enums, with each variant's doc comment as its help.
macro_rules! choices {
    ($($choice:ty),*) => {$(
        impl clap::ValueEnum for $choice {
            fn value_variants<'a>() -> &'a [Self] {
                Self::VARIANTS
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                possible_value(self)
            }
        }
    )*};
}

choices!(Engine, Extra, Format, Outcome, Rule, Trust, Upstream, When);

fn possible_value(variant: &impl EnumMessage) -> Option<PossibleValue> {
    let (name, aliases) = variant.get_serializations().split_first()?;
    let value = PossibleValue::new(name).aliases(aliases);
    Some(match variant.get_documentation() {
        Some(help) => {
            value.help(text::join(help.trim_end().trim_end_matches('.').split_whitespace(), " "))
        }
        None => value,
    })
}
