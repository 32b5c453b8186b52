use super::xml::Element;

/// A managed object reference.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ref {
    pub kind: String,
    pub id: String,
}

impl Ref {
    pub fn new(kind: &str, id: &str) -> Self {
        Self { kind: kind.to_owned(), id: id.to_owned() }
    }

    pub fn vm(id: &str) -> Self {
        Self::new("VirtualMachine", id)
    }

    pub fn read(element: Element<'_>) -> Option<Self> {
        Some(Self { kind: element.reference_type()?, id: element.text().into_owned() })
    }
}
