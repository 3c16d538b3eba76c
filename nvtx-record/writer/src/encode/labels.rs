//! Labels: what many events have in common. A chunk defines one once, and events then give its
//! place.

use super::shapes::{self, Shape};
use crate::thread::{CacheKey, Session, as_bytes};
use nvtx_record_format::v3::ORIGIN_FOLLOWS;
use nvtx_record_format::v3::{AT_SITE, HAS_COLOR, HAS_SHAPE, kind, long_head};
use nvtx_support::{cut_text, fold_hash};
use nvtx_tool::__private::{Call, DomainId, FlatPayloads, Name, category_changes};

const MIXER: u64 = 0x9E37_79B9_7F4A_7C15;
/// The words of a `LABEL` before the length of its name: the head, and four of `Key::attributes`.
const NAME_LEN_AT: usize = 5;

pub(super) enum Found {
    At(u32),
    /// The recording leaves the domain out.
    Unwanted,
}

#[derive(Clone, Copy)]
struct Key<'a> {
    /// The domain, category, colour and string handle.
    attributes: [u32; 4],
    /// `None` for a registered name.
    text: Option<&'a [u8]>,
    shape: Shape<'a>,
}

impl<'a> Key<'a> {
    #[inline(always)]
    fn of(call: &Call<'a>, shape: Shape<'a>) -> Self {
        let (handle, text) = match call.name {
            // No handle that we gave is 0 or too large, so all of those may be one label.
            Name::Registered(handle) => (
                u32::try_from(handle)
                    .ok()
                    .filter(|&handle| handle != 0)
                    .unwrap_or(1),
                None,
            ),
            Name::Text(text) => (0, Some(text)),
            Name::AtSite(text, site) => (site as u32 | AT_SITE, Some(text)),
        };
        let domain =
            call.domain.0 | call.color.map_or(0, |_| HAS_COLOR) | shape.map_or(0, |_| HAS_SHAPE);
        Self {
            attributes: [domain, call.category, call.color.unwrap_or(0), handle],
            text,
            shape,
        }
    }

    /// Whether it is text and nothing else, which has a shorter record.
    #[inline(always)]
    fn is_plain(self) -> bool {
        self.text.is_some() && self.attributes.iter().fold(0, |all, word| all | word) == 0
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        let [domain, category, color, handle] = self.attributes.map(u64::from);
        // A renamed category then misses, and is defined again.
        let category = if category == 0 {
            0
        } else {
            category ^ u64::from(category_changes()) << 20
        };
        let attributes = (handle | domain << 32) ^ (category | color << 32).rotate_left(13);
        let Some(text) = self.text else {
            let shape = self.shape.map_or(0, FlatPayloads::shape_hash);
            return (attributes ^ shape).wrapping_mul(MIXER);
        };
        let (first, last) = ends(text);
        let mut hash = attributes ^ first ^ text.len() as u64;
        if text.len() > 16 {
            hash = text.as_chunks().0[1..].iter().fold(hash, |hash, &word| {
                fold_hash(hash, u64::from_le_bytes(word))
            });
        }
        fold_hash(hash, last).wrapping_mul(MIXER)
    }

    #[inline(always)]
    fn is_at(self, session: Session<'_>, place: u32) -> bool {
        session.with_written(
            #[inline(always)]
            |written| match written.get(place as usize..) {
                Some(words) => self.is_in(words),
                None => false,
            },
        )
    }

    /// Whether these words begin with this label's definition.
    #[inline(always)]
    fn is_in(self, words: &[u32]) -> bool {
        let is_named = |text: &[u8], from: usize| {
            let name = words
                .get(from..)
                .and_then(|words| as_bytes(words).get(..text.len()));
            name.is_some_and(|name| is_same(name, text))
        };
        if let Some(text) = self.text
            && self.is_plain()
        {
            return words.first() == Some(&long_head(kind::NAME, text.len()).to_le())
                && is_named(text, 1);
        }
        if let Some(text) = self.text
            && let [0, 0, 0, site] = self.attributes
            && words
                .starts_with(&[long_head(kind::NAME_AT_SITE, 4 + text.len()), site].map(u32::to_le))
        {
            return is_named(text, 2);
        }
        let Some(&[head, domain, category, color, handle, len]) = words.first_chunk() else {
            return false;
        };
        let theirs = [domain, category, color, handle].map(u32::from_le);
        let difference = (0..4).fold(0, |all, index| all | theirs[index] ^ self.attributes[index]);
        difference == 0
            && u32::from_le(head) as u8 == long_head(kind::LABEL, 0) as u8
            && self.text.is_none_or(|text| {
                u32::from_le(len) as usize == text.len() && is_named(text, NAME_LEN_AT + 1)
            })
            && self
                .shape
                .is_none_or(|shape| shapes::is_in(first_record(words).unwrap_or_default(), shape))
    }
}

/// Compares two texts of one length, without a call unless they are long.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    match b.len() {
        ..=16 => ends(a) == ends(b),
        17..=32 => {
            a.first_chunk::<16>() == b.first_chunk() && a.last_chunk::<16>() == b.last_chunk()
        }
        _ => a == b,
    }
}

/// Two words that hold all of a text of up to 16 bytes, and both ends of a longer one.
#[inline(always)]
fn ends(text: &[u8]) -> (u64, u64) {
    if let (Some(&first), Some(&last)) = (text.first_chunk(), text.last_chunk()) {
        (u64::from_le_bytes(first), u64::from_le_bytes(last))
    } else if let (Some(&first), Some(&last)) = (text.first_chunk(), text.last_chunk()) {
        (
            u32::from_le_bytes(first).into(),
            u32::from_le_bytes(last).into(),
        )
    } else {
        (
            text.iter()
                .rfold(0, |bytes, &byte| bytes << 8 | u64::from(byte)),
            0,
        )
    }
}

/// The place of the call's label, which is defined now if need be. `None` if there is no room for
/// that.
#[inline(always)]
pub(super) fn find<'a>(session: Session<'_>, call: &Call<'a>, shape: Shape<'a>) -> Option<Found> {
    let Name::Registered(handle) = call.name else {
        return search(session, call, shape);
    };
    match session.labels().cached(cache_key(handle, call, shape)) {
        Some(place) => Some(Found::At(place)),
        None => search_and_cache(session, handle, call.copied(), shape),
    }
}

#[inline(always)]
fn cache_key(handle: usize, call: &Call<'_>, shape: Shape<'_>) -> CacheKey {
    let color = call
        .color
        .map_or(0, |color| u64::from(color) << 32 | u64::from(HAS_COLOR));
    let mut category = u64::from(call.category);
    if category != 0 {
        category |= u64::from(category_changes()) << 32;
    }
    CacheKey {
        handle,
        domain_and_color: u64::from(call.domain.0) | color,
        category_and_shape: category ^ shape.map_or(0, FlatPayloads::shape_hash),
    }
}

#[cold]
#[inline(never)]
fn search_and_cache<'a>(
    session: Session<'_>,
    handle: usize,
    call: Call<'a>,
    shape: Shape<'a>,
) -> Option<Found> {
    // It is made first, since a category may be renamed meanwhile.
    let key = cache_key(handle, &call, shape);
    let found = search(session, &call, shape)?;
    if let Found::At(place) = found {
        session.labels().cache(key, place);
    }
    Some(found)
}

#[inline(always)]
fn search<'a>(session: Session<'_>, call: &Call<'a>, shape: Shape<'a>) -> Option<Found> {
    let key = Key::of(call, shape);
    let hash = key.hash();
    let known = session.labels().look_up(
        hash,
        #[inline(always)]
        |place| key.is_at(session, place),
    );
    if let Some(place) = known {
        return Some(Found::At(place));
    }
    let [domain, category, _, site] = key.attributes;
    let is_known_site = site == 0 || site == session.labels().last_site();
    match key.text {
        Some(text) if domain | category == 0 && is_known_site && text.len() <= 16 => {
            define_short(session, text, site, hash)
        }
        _ => define(session, call.copied(), shape, hash),
    }
}

/// A computed name is new each time, so the commonest kind is written without a loop or a copy. It
/// is in the global domain, with no category or colour, and `site` is 0 or one whose origin the
/// chunk has.
#[inline(never)]
fn define_short(session: Session<'_>, text: &[u8], site: u32, hash: u64) -> Option<Found> {
    let (len, (first, last)) = (text.len(), ends(text));
    if (first | last) & 0x8080_8080_8080_8080 != 0 || !session.log().keeps(DomainId::GLOBAL) {
        let name = if site == 0 {
            Name::Text(text)
        } else {
            Name::AtSite(text, (site & !AT_SITE) as usize)
        };
        return define(session, Call::new(DomainId::GLOBAL, name), None, hash);
    }
    // The two ends overlap, and agree where they do.
    let overlap = if len < 8 {
        len.saturating_sub(4)
    } else {
        len - 8
    };
    let bytes = u128::from(first) | u128::from(last) << (8 * overlap);
    let ([a, b, c, d], words) = (
        [0, 32, 64, 96].map(|shift| (bytes >> shift) as u32),
        len.div_ceil(4),
    );
    let place = session.state().used() as u32;
    if site == 0 {
        session.append_first(1 + words, [long_head(kind::NAME, len), a, b, c, d], 0)?;
    } else {
        let head = long_head(kind::NAME_AT_SITE, 4 + len);
        session.append_first(2 + words, [head, site, a, b, c, d], 0)?;
    }
    session.labels().remember(hash, place);
    Some(Found::At(place))
}

#[inline(never)]
fn define<'a>(session: Session<'_>, call: Call<'a>, shape: Shape<'a>, hash: u64) -> Option<Found> {
    if !session.log().keeps(call.domain) {
        return Some(Found::Unwanted);
    }
    if let Name::AtSite(_, site) = call.name {
        find(
            session,
            &Call::new(call.domain, Name::Registered(site)),
            None,
        )?;
        session.labels().set_last_site(site as u32 | AT_SITE);
    }
    let key = Key::of(&call, shape);
    let place = call.with_name(|name| {
        write(
            session,
            &call,
            key,
            cut_text(name, session.log().longest_text()),
        )
    })?;
    // A name that had to be mended will never match, and would only push out another.
    if key.is_at(session, place) {
        session.labels().remember(hash, place);
    }
    Some(Found::At(place))
}

fn write(session: Session<'_>, call: &Call<'_>, key: Key<'_>, name: &str) -> Option<u32> {
    let place = session.state().used() as u32;
    if key.is_plain() {
        let head = long_head(kind::NAME, name.len());
        return session
            .append_with(0, |encoder| {
                _ = encoder.words([head]).bytes(name.as_bytes())
            })
            .map(|()| place);
    }
    let category = (call.category != 0)
        .then(|| call.domain.category_name(call.category))
        .flatten();
    let others = [call.domain.name(), category.unwrap_or("")]
        .map(|text| cut_text(text, session.log().longest_text()));
    session.append_with(0, |encoder| {
        encoder.record(kind::LABEL, |body| {
            body.words(key.attributes).text(name);
            if others != ["", ""] || key.shape.is_some() {
                body.text(others[0]).text(others[1]);
            }
            if let Some(shape) = key.shape {
                shapes::define(body, shape);
            }
        });
        place
    })
}

/// The words of the definition at a place in a chunk.
pub(super) fn definition(written: &[u32], place: u32) -> Option<&[u32]> {
    if place == 0 {
        return None;
    }
    first_record(written.get(place as usize..)?)
}

#[inline(always)]
fn first_record(words: &[u32]) -> Option<&[u32]> {
    words.get(..1 + (u32::from_le(*words.first()?) >> 8).div_ceil(4) as usize)
}

/// The name in such a definition, and its target or nothing.
pub(super) fn name_and_target(definition: &[u32]) -> Option<(&[u8], &[u8])> {
    let head = u32::from_le(*definition.first()?);
    let (len, from) = match head >> 2 & 0x3F {
        kind::NAME => (head >> 8, 1),
        kind::NAME_AT_SITE => ((head >> 8).checked_sub(4)?, 2),
        _ => (u32::from_le(*definition.get(NAME_LEN_AT)?), NAME_LEN_AT + 1),
    };
    let text = as_bytes(definition.get(from..)?).get(..len as usize)?;
    let origin = text
        .windows(ORIGIN_FOLLOWS.len())
        .position(|part| part == ORIGIN_FOLLOWS.as_bytes());
    let (name, origin) = text.split_at(origin.unwrap_or(text.len()));
    // The origin ends with the target and the level.
    let target = origin.rsplitn(3, |&byte| byte == b'\t').nth(1);
    Some((name, target.unwrap_or_default()))
}
