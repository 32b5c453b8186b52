use std::time::Duration;

/// Far above any sensible setting, and low enough that adding it to a clock cannot overflow.
const LONGEST_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Drops surrounding spaces and one pair of quotes, which Helm lists and copied shell lines leave behind.
pub fn unquote(text: &str) -> &str {
    let text = text.trim();
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

/// The non-empty items of a comma list, trimmed.
pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(unquote).filter(|item| !item.is_empty())
}

/// Every spelling of a boolean that Go's flags, gcfg or YAML know, in any letter case.
pub fn parse_bool(text: &str) -> Option<bool> {
    match unquote(text).to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// A Go duration such as `1m30s`, `1.5h` or `250ms`. Only `0` may lack a unit, and none may be negative.
///
/// humantime and jiff both refuse `.5s`, which Go takes. jiff refuses `0` too, and humantime reads `5M` as months.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let text = unquote(text);
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Some(Duration::ZERO);
    }
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = Duration::ZERO;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let unit_nanos = match unit.trim().to_lowercase().as_str() {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        let nanos = (number.parse::<f64>().ok()? * unit_nanos).round();
        total = total.checked_add(Duration::from_nanos(nanos as u64)).filter(|sum| *sum <= LONGEST_DURATION)?;
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

pub(crate) fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().filter(|c| !matches!(c, '-' | '_') && !c.is_whitespace()).map(|c| c.to_ascii_lowercase())
}

/// Whether two spellings name one key: `ca-file`, `caFile` and `CA_FILE` do.
pub fn same_key(a: &str, b: &str) -> bool {
    folded(a).eq(folded(b))
}

/// The known word that `typed` is most likely a slip for, if any is close.
pub fn nearest<'a>(typed: &str, known: &[&'a str]) -> Option<&'a str> {
    let typed: String = folded(typed).take(80).collect();
    let scored = known.iter().map(|&word| (strsim::jaro_winkler(&typed, &folded(word).collect::<String>()), word));
    scored.filter(|(score, _)| *score >= 0.84).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
}

/// Words the complaint about an unknown key as a problem and a fix.
///
/// A password that wrapped onto its own line parses as a key, so a key is quoted only if it looks like one.
pub(crate) fn unknown_key(key: &str, has_value: bool, known: &[&str]) -> (String, String) {
    let suggestion = nearest(key, known);
    let wordlike = key.len() <= 64 && key.chars().all(|c| c.is_ascii_alphabetic() || matches!(c, '-' | '_'));
    let problem = match suggestion.is_some() || (wordlike && has_value) {
        true => format!("unknown key {key:?}"),
        false => "unknown key".to_owned(),
    };
    let fix = match suggestion {
        Some(word) => format!("did you mean \"{word}\"?"),
        None if known.len() <= 12 => format!("remove it, or use one of: {}", known.join(", ")),
        None => "remove it, unless another program reads it".to_owned(),
    };
    (problem, fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_parse_as_in_go() {
        for (text, millis) in [("1m30s", 90_000), ("1.5h", 5_400_000), ("250ms", 250), ("0", 0), ("\"5s\"", 5000)] {
            assert_eq!(parse_duration(text), Some(Duration::from_millis(millis)), "{text}");
        }
        for (text, millis) in [(".5s", 500), ("+5s", 5000), ("30s1m", 90_000), ("5M", 300_000)] {
            assert_eq!(parse_duration(text), Some(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "5", "s", "-5s", "1d", "1..2s", "1m30", "99999999999999999999h"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }

    #[test]
    fn a_slip_finds_its_key_and_a_stranger_finds_none() {
        let known = ["prefer", "internal", "exclude", "trustNodeIPs"];
        assert_eq!(nearest("exlude", &known), Some("exclude"));
        assert_eq!(nearest("trusted_node_ips", &known), Some("trustNodeIPs"));
        assert_eq!(nearest("zone", &known), None);
    }
}
