//! The date of `Expires`, in all the forms that RFC 6265 5.1.1 takes.

/// Rewrites `text` in the usual form, since `cookie_store` knows only a few. It would take a
/// cookie that is deleted with `UTC` in place of `GMT` for one that never expires.
pub(super) fn normalize(text: &str) -> Option<String> {
    let (mut time, mut day, mut month, mut year) = (None, None, None, None);
    for token in text.split(|it: char| it.is_ascii() && !it.is_ascii_alphanumeric() && it != ':') {
        _ = fill(&mut time, parse_time(token))
            || fill(&mut day, leading_number(token, 1, 2))
            || fill(&mut month, parse_month(token))
            || fill(&mut year, leading_number(token, 2, 4));
    }
    let (day, month, year, [hour, minute, second]) = (day?, month?, year?, time?);
    // `cookie` before 0.18.2 needs a weekday, and no version checks it.
    Some(format!("Thu, {day:02} {month} {year} {hour:02}:{minute:02}:{second:02} GMT"))
}

/// Returns whether the empty `slot` has taken `value`.
fn fill<T>(slot: &mut Option<T>, value: Option<T>) -> bool {
    slot.is_none() && value.map(|value| slot.insert(value)).is_some()
}

fn parse_time(token: &str) -> Option<[u16; 3]> {
    let mut fields = token.split(':').map(|field| leading_number(field, 1, 2));
    Some([fields.next()??, fields.next()??, fields.next()??])
}

fn parse_month(token: &str) -> Option<&'static str> {
    let start = token.get(..3)?;
    MONTHS.split(' ').find(|month| month.eq_ignore_ascii_case(start))
}

fn leading_number(token: &str, fewest_digits: usize, most_digits: usize) -> Option<u16> {
    let digits = token.bytes().take_while(u8::is_ascii_digit).count();
    token[..digits].parse().ok().filter(|_| (fewest_digits..=most_digits).contains(&digits))
}

const MONTHS: &str = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec";
