//! Reads Kubernetes' protobuf encoding in place. Field numbers are those of its `generated.proto` files.
//!
//! Generated readers would copy the fields that we skip, and refuse a whole list over one string that is not UTF-8,
//! which the API server stores without complaint.

use std::borrow::Cow;

use crate::ApiError;

pub(crate) const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

// The wire types.
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// A field's value. Asked for another type than it has, it gives the empty value.
#[derive(Clone, Copy, Default)]
pub(crate) struct Field<'a> {
    pub number: u64,
    pub bytes: &'a [u8],
}

#[derive(Debug)]
pub(crate) struct Malformed;

impl From<Malformed> for ApiError {
    fn from(_: Malformed) -> Self {
        Self::BadReply("not the expected protobuf".to_owned())
    }
}

impl<'a> Field<'a> {
    pub fn message(bytes: &'a [u8]) -> Self {
        Self { number: 0, bytes }
    }

    /// The object inside the envelope that every reply has, or `None` if the reply is not protobuf.
    pub fn unwrap_reply(reply: &'a [u8]) -> Option<Result<Self, Malformed>> {
        reply.strip_prefix(MAGIC).map(|envelope| Self::message(envelope).get(2))
    }

    pub fn text(self) -> Cow<'a, str> {
        str::from_utf8(self.bytes).map_or_else(|_| String::from_utf8_lossy(self.bytes), Cow::Borrowed)
    }

    /// The field with this tag, which is empty if the message lacks it. If it occurs twice, the last counts.
    pub fn get(self, tag: u64) -> Result<Self, Malformed> {
        let mut found = Self::default();
        for field in self.fields() {
            let (field_tag, field) = field?;
            if field_tag == tag {
                found = field;
            }
        }
        Ok(found)
    }

    /// Each field with its tag. Nothing follows an error.
    pub fn fields(self) -> impl Iterator<Item = Result<(u64, Self), Malformed>> {
        let mut rest = self.bytes;
        std::iter::from_fn(move || {
            if rest.is_empty() {
                return None;
            }
            Some(take_field(&mut rest).inspect_err(|_| rest = &[]))
        })
    }
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Result<(u64, Field<'a>), Malformed> {
    let key = take_varint(rest)?;
    let (tag, wire_type) = (key >> 3, key & 7);
    let length = match wire_type {
        VARINT => return Ok((tag, Field { number: take_varint(rest)?, bytes: &[] })),
        FIXED_64 => 8,
        LENGTH_DELIMITED => usize::try_from(take_varint(rest)?).map_err(|_| Malformed)?,
        FIXED_32 => 4,
        _ => return Err(Malformed),
    };
    Ok((tag, Field::message(rest.split_off(..length).ok_or(Malformed)?)))
}

fn take_varint(rest: &mut &[u8]) -> Result<u64, Malformed> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first().ok_or(Malformed)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Malformed)
}
