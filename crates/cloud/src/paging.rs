use std::time::Duration;

use tokio::time::Instant;

use crate::{Trouble, TroubleKind};

const MOST_ITEMS: usize = 200_000;
const MOST_PAGES: usize = 5_000;
const LONGEST: Duration = Duration::from_secs(5 * 60);
const SLOW: Duration = Duration::from_secs(30);

/// The limits on one paged listing, so that a cloud that pages for ever is refused by name.
#[derive(Debug)]
pub struct PageBudget {
    call: &'static str,
    started: Instant,
    items: usize,
    pages: usize,
    warned: bool,
}

impl PageBudget {
    /// Call this before the first page is asked for. `call` names the listing in errors.
    pub fn new(call: &'static str) -> Self {
        Self { call, started: Instant::now(), items: 0, pages: 0, warned: false }
    }

    /// Counts a page of `items` that promises another, and says whether that may be fetched.
    pub fn count_page(&mut self, items: usize) -> Result<(), Trouble> {
        self.items += items;
        self.pages += 1;
        let elapsed = self.started.elapsed();
        let limit = if self.items > MOST_ITEMS {
            format!("{MOST_ITEMS} items")
        } else if self.pages >= MOST_PAGES {
            format!("{MOST_PAGES} pages")
        } else if elapsed > LONGEST {
            format!("{} minutes", LONGEST.as_secs() / 60)
        } else {
            if elapsed > SLOW && !self.warned {
                self.warned = true;
                tracing::warn!(
                    call = self.call,
                    pages = self.pages,
                    items = self.items,
                    "A listing is still paging after {SLOW:?}"
                );
            }
            return Ok(());
        };
        let message = format!(
            "{} went on paging past the limit of {limit} for one listing. \
             Fix: ask the cloud's operator why it does not end, as when a gateway rewrites the page marker",
            self.call
        );
        Err(Trouble::new(TroubleKind::BadReply, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_endless_listing_is_refused_by_the_limit_that_it_passes() {
        for (items, seconds, pages, limit) in
            [(1000, 0, 201, "200000 items"), (0, 0, 5000, "5000 pages"), (10, 3, 101, "5 minutes")]
        {
            let mut budget = PageBudget::new("ListServers");
            let refusal = loop {
                tokio::time::advance(Duration::from_secs(seconds)).await;
                if let Err(refusal) = budget.count_page(items) {
                    break refusal.to_string();
                }
            };
            assert_eq!(budget.pages, pages);
            assert!(refusal.starts_with("ListServers") && refusal.contains(limit), "{refusal}");
        }
    }
}
