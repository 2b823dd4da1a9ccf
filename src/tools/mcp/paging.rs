//! Pages of results. A cursor holds the rank of the last item given, so items that come or go between pages shift no
//! others.

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 200;

#[derive(Default, Deserialize, JsonSchema)]
pub struct Paging {
    /// The most items in a page. Defaults to 50.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
    /// The last page's nextCursor. Keep the other arguments as they were.
    cursor: Option<String>,
}

impl Paging {
    /// `items` must be in order of rank. `query` is whatever picked them, and a cursor is valid only for the same
    /// query.
    pub fn page<T, Rank: Ord + Serialize + DeserializeOwned>(
        &self,
        query: &impl Serialize,
        items: &[T],
        rank: impl Fn(&T) -> Rank,
        show: impl Fn(&T) -> Value,
    ) -> anyhow::Result<Value> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        let query = crc32fast::hash(&serde_json::to_vec(query)?);
        ensure!((1..=MAX_LIMIT).contains(&limit), "limit is {limit}; give 1 to {MAX_LIMIT}");
        let mut rest = items;
        if let Some(cursor) = self.cursor.as_ref().filter(|cursor| !cursor.is_empty()) {
            let read = BASE64_URL_SAFE_NO_PAD
                .decode(cursor)
                .ok()
                .and_then(|json| serde_json::from_slice::<(u32, Rank)>(&json).ok());
            let (_, last) = read
                .filter(|(hash, _)| *hash == query)
                .context("the cursor is not of this tool with these arguments; start again without it")?;
            rest = &items[items.partition_point(|item| rank(item) <= last)..];
        }
        let page = &rest[..limit.min(rest.len())];
        let last = if rest.len() > limit { page.last() } else { None };
        let next = last.map(|last| BASE64_URL_SAFE_NO_PAD.encode(json!([query, rank(last)]).to_string()));
        let info = json!({"hasMore": next.is_some(), "nextCursor": next, "total": items.len()});
        Ok(json!({"items": page.iter().map(show).collect::<Value>(), "pageInfo": info}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(query: &str, items: &[u8], limit: usize, cursor: &Value) -> anyhow::Result<Value> {
        Paging { limit: Some(limit), cursor: cursor.as_str().map(String::from) }.page(
            &query,
            items,
            |&n| n,
            |&n| n.into(),
        )
    }

    #[test]
    fn a_page_goes_on_after_the_last_item_even_if_that_has_gone() {
        let first = page("all", &[1, 2, 3, 4], 2, &Value::Null).unwrap();
        let second = page("all", &[3, 4], 2, &first["pageInfo"]["nextCursor"]).unwrap();
        assert_eq!(
            [&first["items"], &second["items"], &second["pageInfo"]["hasMore"]],
            [&json!([1, 2]), &json!([3, 4]), &json!(false)]
        );
    }

    #[test]
    fn another_querys_cursor_a_made_up_one_and_an_empty_page_are_refused() {
        let cursor = page("all", &[1, 2], 1, &Value::Null).unwrap()["pageInfo"]["nextCursor"].take();
        for (query, limit, cursor) in [("some", 1, cursor), ("all", 1, json!("é")), ("all", 0, Value::Null)] {
            assert!(page(query, &[1, 2], limit, &cursor).is_err(), "{cursor}");
        }
    }
}
