//! A call whose result is a list, which may come in pages.

use std::collections::HashSet;

use mooring_cloud::{PageBudget, Trouble, TroubleKind};

use super::session::{Api, Session};
use crate::query::{Failure, Form};
use crate::xml::{Malformed, Parsed, Xml};

/// The fewest items that every listing of EC2 lets a caller ask for.
const SMALLEST_PAGE: usize = 5;

pub struct Listing {
    api: Api,
    form: Form,
    /// The element of the result that holds the items.
    list: &'static str,
    page_size: Option<usize>,
}

struct Page<T> {
    items: Vec<T>,
    next: String,
}

impl Listing {
    pub fn new(api: Api, form: Form, list: &'static str) -> Self {
        Self { api, form, list, page_size: None }
    }

    /// A page that passes the limit on replies is asked for again at half the size.
    #[must_use]
    pub fn in_pages_of(self, size: usize) -> Self {
        Self { page_size: Some(size), ..self }
    }

    /// Gives every item, or none: a part of a list must not pass for the whole.
    pub async fn read<T>(
        mut self,
        session: &Session,
        mut item: impl FnMut(&mut Xml) -> Parsed<T>,
    ) -> Result<Vec<T>, Failure> {
        let mut items = Vec::new();
        let mut budget = PageBudget::new(self.form.action);
        let mut token = None;
        let mut earlier_tokens = HashSet::new();
        loop {
            let form = self.page_form(token.as_deref());
            let page = match session.call(self.api, &form, |xml| self.read_page(xml, &mut item)).await {
                Ok(page) => page,
                Err(failure) if failure.is_too_large && self.page_size > Some(SMALLEST_PAGE) => {
                    self.page_size = self.page_size.map(|size| (size / 2).max(SMALLEST_PAGE));
                    continue;
                }
                Err(failure) => return Err(failure),
            };
            let count = page.items.len();
            items.extend(page.items);
            if page.next.is_empty() {
                return Ok(items);
            }
            budget.count_page(count)?;
            if !earlier_tokens.insert(page.next.clone()) {
                return Err(
                    Trouble::new(TroubleKind::BadReply, format!("the pages of {} never end", form.action)).into()
                );
            }
            token = Some(page.next);
        }
    }

    fn page_form(&self, token: Option<&str>) -> Form {
        let (size_name, token_name) =
            if self.api == Api::Ec2 { ("MaxResults", "NextToken") } else { ("PageSize", "Marker") };
        let mut form = self.form.clone();
        if let Some(size) = self.page_size {
            form = form.with(size_name, &size.to_string());
        }
        match token {
            Some(token) => form.with(token_name, token),
            None => form,
        }
    }

    fn read_page<T>(&self, xml: &mut Xml, item: &mut impl FnMut(&mut Xml) -> Parsed<T>) -> Parsed<Page<T>> {
        let (mut items, mut next) = (None, String::new());
        xml.children(|xml, name| {
            match name {
                "nextToken" | "NextMarker" => next = xml.text()?,
                _ if name == self.list => items = Some(xml.list(&mut *item)?),
                _ => {}
            }
            Ok(())
        })?;
        Ok(Page { items: items.ok_or(Malformed::Lacks(self.list))?, next })
    }
}
