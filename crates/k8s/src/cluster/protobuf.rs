//! Reads Kubernetes' protobuf encoding in place. Field numbers are those of its `generated.proto` files.
//!
//! Generated readers would copy the fields that we skip, and refuse a whole list over one string that is not UTF-8,
//! which the API server stores without complaint.

use std::borrow::Cow;

use super::ApiError;

pub(crate) const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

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

    /// The field with this tag, which is empty if the message lacks it.
    pub fn get(self, tag: u64) -> Result<Self, Malformed> {
        self.fields()
            .try_fold(Self::default(), |last, next| next.map(|(own, field)| if own == tag { field } else { last }))
    }

    /// Each field with its tag. Nothing follows an error.
    pub fn fields(self) -> impl Iterator<Item = Result<(u64, Self), Malformed>> {
        let mut rest = self.bytes;
        std::iter::from_fn(move || (!rest.is_empty()).then(|| field(&mut rest).inspect_err(|_| rest = &[])))
    }
}

fn field<'a>(rest: &mut &'a [u8]) -> Result<(u64, Field<'a>), Malformed> {
    let key = varint(rest)?;
    let length = match key & 7 {
        0 => return Ok((key >> 3, Field { number: varint(rest)?, bytes: &[] })),
        1 => 8,
        2 => usize::try_from(varint(rest)?).map_err(|_| Malformed)?,
        5 => 4,
        _ => return Err(Malformed),
    };
    Ok((key >> 3, Field::message(rest.split_off(..length).ok_or(Malformed)?)))
}

fn varint(rest: &mut &[u8]) -> Result<u64, Malformed> {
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
