use std::collections::HashSet;
use std::fmt;
use std::marker::PhantomData;

use bytes::Bytes;
use http::Response;
use mooring_cloud::{PageBudget, Trouble, TroubleKind};
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Call, CallError, Session};

impl Session {
    /// Every item under the key `collection`, over all pages. A failed page fails the whole list.
    pub async fn list<T: DeserializeOwned>(&self, call: Call, collection: &'static str) -> Result<Vec<T>, CallError> {
        let mut pages = Pages::new(self, call, collection);
        let mut items = Vec::new();
        while let Some(page) = pages.fetch().await? {
            pages.read(&page, |item| items.push(item))?;
        }
        Ok(items)
    }
}

/// A listing, one page at a time. Fetching and reading are separate steps so that items may borrow from the page.
///
/// Only the marker is taken from a `next` link. Behind a proxy its host is often wrong, and must not get the token.
pub(crate) struct Pages<'a> {
    session: &'a Session,
    first: Call,
    collection: &'static str,
    next: Option<Call>,
    markers: HashSet<String>,
    budget: PageBudget,
}

#[derive(Deserialize)]
struct Link {
    rel: String,
    href: String,
}

impl<'a> Pages<'a> {
    pub fn new(session: &'a Session, call: Call, collection: &'static str) -> Self {
        let budget = PageBudget::new(call.name);
        Self { session, next: Some(call.clone()), first: call, collection, markers: HashSet::new(), budget }
    }

    /// The next page, which must go to [`Self::read`] before the one after it is known.
    pub async fn fetch(&mut self) -> Result<Option<Response<Bytes>>, CallError> {
        match self.next.take() {
            Some(call) => self.session.reply_to(&call).await.map(Some),
            None => Ok(None),
        }
    }

    pub fn has_more(&self) -> bool {
        self.next.is_some()
    }

    pub fn read<'de, T: Deserialize<'de>>(
        &mut self,
        page: &'de Response<Bytes>,
        mut each: impl FnMut(T),
    ) -> Result<(), CallError> {
        let name = self.first.name;
        let mut count = 0;
        let each = |item: T| {
            count += 1;
            each(item);
        };
        let mut json = serde_json::Deserializer::from_slice(page.body());
        let visitor = Page { collection: self.collection, items: Items { each, item: PhantomData } };
        let links = de::Deserializer::deserialize_map(&mut json, visitor).and_then(|links| json.end().map(|()| links));
        let links = links.map_err(|error| CallError::unreadable(name, page, &error))?;
        let Some(next) = links.iter().find(|link| link.rel == "next") else { return Ok(()) };
        self.budget.count_page(count)?;

        let query = next.href.split_once('?').map_or("", |(_, query)| query);
        let marker = url::form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key == "marker").last();
        match marker.map(|(_, marker)| marker.into_owned()) {
            Some(marker) if self.markers.insert(marker.clone()) => {
                self.next = Some(self.first.clone().query("marker", marker));
                Ok(())
            }
            _ => {
                let message = format!("the pages of {name} repeat or lack a marker");
                Err(Trouble::new(TroubleKind::BadReply, message).into())
            }
        }
    }
}

struct Page<T, F> {
    collection: &'static str,
    items: Items<T, F>,
}

impl<'de, T: Deserialize<'de>, F: FnMut(T)> Visitor<'de> for Page<T, F> {
    type Value = Vec<Link>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a page")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut links, mut has_items) = (None, false);
        while let Some(key) = map.next_key::<String>()? {
            match key.strip_prefix(self.collection) {
                Some("") => has_items = map.next_value_seed(&mut self.items).map(|()| true)?,
                Some("_links") => links = map.next_value()?,
                _ => map.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        // Some other server's `{}` must not pass for an empty list.
        has_items.then(|| links.unwrap_or_default()).ok_or_else(|| de::Error::missing_field(self.collection))
    }
}

struct Items<T, F> {
    each: F,
    item: PhantomData<T>,
}

impl<'de, T: Deserialize<'de>, F: FnMut(T)> DeserializeSeed<'de> for &mut Items<T, F> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(T)> Visitor<'de> for &mut Items<T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            (self.each)(item);
        }
        Ok(())
    }
}
