//! What can be given as a header's name or value.

use http::{HeaderName, HeaderValue};

/// What can name a header: a string, bytes or a [`HeaderName`].
///
/// A type of your own that converts into a `HeaderName` needs only an empty `impl`.
pub trait IntoHeaderName: TryInto<HeaderName> {
    /// The name's bytes, if they can be borrowed. That saves the conversion and its allocation.
    fn as_name_bytes(&self) -> Option<&[u8]> {
        None
    }
}

/// What can be a header's value: a string, bytes, an integer or a [`HeaderValue`].
///
/// A type of your own that converts into a `HeaderValue` needs only an empty `impl`.
pub trait IntoHeaderValue: TryInto<HeaderValue> {
    /// The value's bytes, if they can be borrowed and it is not marked as sensitive. That saves the
    /// conversion and its allocation.
    fn as_value_bytes(&self) -> Option<&[u8]> {
        None
    }
}

macro_rules! borrowed_as_bytes {
    ($($text:ty),*) => {$(
        impl IntoHeaderName for $text {
            #[inline]
            fn as_name_bytes(&self) -> Option<&[u8]> {
                Some(self.as_ref())
            }
        }

        impl IntoHeaderValue for $text {
            #[inline]
            fn as_value_bytes(&self) -> Option<&[u8]> {
                Some(self.as_ref())
            }
        }
    )*};
}

borrowed_as_bytes!(&str, String, &String, &[u8], Vec<u8>);

impl IntoHeaderName for HeaderName {
    #[inline]
    fn as_name_bytes(&self) -> Option<&[u8]> {
        Some(self.as_ref())
    }
}

impl IntoHeaderName for &HeaderName {
    #[inline]
    fn as_name_bytes(&self) -> Option<&[u8]> {
        HeaderName::as_name_bytes(self)
    }
}

impl IntoHeaderValue for HeaderValue {
    #[inline]
    fn as_value_bytes(&self) -> Option<&[u8]> {
        (!self.is_sensitive()).then(|| self.as_bytes())
    }
}

impl IntoHeaderValue for &HeaderValue {
    #[inline]
    fn as_value_bytes(&self) -> Option<&[u8]> {
        HeaderValue::as_value_bytes(self)
    }
}

macro_rules! converted {
    ($($value:ty),*) => {$(impl IntoHeaderValue for $value {})*};
}

converted!(HeaderName, u16, i16, u32, i32, u64, i64, usize, isize);
