//! Values as bytes. Numbers take seven bits a byte, and lists start with their length.

use super::containers::Text;

pub trait Wire: Sized {
    fn put(&self, bytes: &mut Vec<u8>);

    /// Takes a value off the front; `None` if the bytes end too soon, or are no such value.
    fn take(bytes: &mut &[u8]) -> Option<Self>;
}

impl Wire for u64 {
    fn put(&self, bytes: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        bytes.push(rest as u8);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let own = bytes.split_off(..=bytes.iter().take(10).position(|&byte| byte < 0x80)?)?;
        Some(own.iter().rev().fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)))
    }
}

macro_rules! narrow {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            fn put(&self, bytes: &mut Vec<u8>) {
                u64::from(*self).put(bytes);
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                u64::take(bytes)?.try_into().ok()
            }
        }
    )*};
}
narrow!(u8, u16, u32, bool);

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, bytes: &mut Vec<u8>) {
        (self.len() as u64).put(bytes);
        self.iter().for_each(|item| item.put(bytes));
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        (0..u64::take(bytes)?).map(|_| T::take(bytes)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, bytes: &mut Vec<u8>) {
        self.is_some().put(bytes);
        self.iter().for_each(|value| value.put(bytes));
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        if bool::take(bytes)? { T::take(bytes).map(Some) } else { Some(None) }
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, bytes: &mut Vec<u8>) {
        self.0.put(bytes);
        self.1.put(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        A::take(bytes).zip(B::take(bytes))
    }
}

impl<const N: usize> Wire for Text<N> {
    fn put(&self, bytes: &mut Vec<u8>) {
        (self.as_bytes().len() as u64).put(bytes);
        bytes.extend_from_slice(self.as_bytes());
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let length = u16::take(bytes)?;
        bytes.split_off(..length.into()).map(Self::head)
    }
}

/// Defines structures, and an enum, that are sent field by field.
macro_rules! wire_types {
    (
        $($(#[$doc:meta])* struct $name:ident { $($(#[$about:meta])* $field:ident: $type:ty,)* })*
        ;
        $(#[$enum_doc:meta])* enum $enum:ident {
            $($(#[$note:meta])* $tag:literal = $variant:ident $(($inner:ident))? $({ $($part:ident: $of:ty),* })?,)*
        }
    ) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, Default, PartialEq)]
            pub struct $name { $($(#[$about])* pub $field: $type,)* }

            impl Wire for $name {
                fn put(&self, bytes: &mut Vec<u8>) {
                    $(self.$field.put(bytes);)*
                }

                fn take(bytes: &mut &[u8]) -> Option<Self> {
                    Some(Self { $($field: Wire::take(bytes)?,)* })
                }
            }
        )*

        $(#[$enum_doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $enum { $($(#[$note])* $variant $(($inner))? $({ $($part: $of),* })?,)* }

        impl Wire for $enum {
            #[allow(non_snake_case, reason = "a variant's value is bound to the name of its type")]
            fn put(&self, bytes: &mut Vec<u8>) {
                match self {$(
                    Self::$variant $(($inner))? $({ $($part),* })? => {
                        bytes.push($tag);
                        $($inner.put(bytes);)?
                        $($($part.put(bytes);)*)?
                    }
                )*}
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                Some(match u8::take(bytes)? {
                    $($tag => Self::$variant $(($inner::take(bytes)?))? $({ $($part: Wire::take(bytes)?),* })?,)*
                    _ => return None,
                })
            }
        }
    };
}
pub(crate) use wire_types;

/// Defines enums without fields, of which the first variant is the default.
macro_rules! wire_words {
    ($(enum $name:ident { $first:ident $(, $other:ident)* })*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $name { #[default] $first $(, $other)* }

        impl Wire for $name {
            fn put(&self, bytes: &mut Vec<u8>) {
                bytes.push(*self as u8);
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                [Self::$first $(, Self::$other)*].get(usize::from(u8::take(bytes)?)).copied()
            }
        }
    )*};
}
pub(crate) use wire_words;
