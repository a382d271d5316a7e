//! The settings of the event generator. It checks none of them itself, so the ranges here are
//! what keeps it from dividing by zero, overflowing, or making events of any size.

use std::ops::RangeInclusive;

use freshet_types::{Error, Result};
use nexmark::config::NexmarkConfig;

use crate::options::{OptionList, invalid};

pub(super) const GROUP_SIZE: &str = "nexmark.out.of.order.group.size";
const FIRST_ID: &str = "nexmark.first.event.id";
const FIRST_NUMBER: &str = "nexmark.first.event.number";
const NEXT_RATE: &str = "nexmark.next.event.rate";

/// 2015-07-15 00:00:00, the benchmark's usual start.
const DEFAULT_BASE_TIME_MS: i64 = 1_436_918_400_000;
/// The end of the year 9999.
const MAX_BASE_TIME_MS: i64 = 253_402_300_799_999;
/// The generator shuffles a group by steps of this prime, so a multiple of it would repeat events.
const SHUFFLE_STEP: usize = 953;

const COUNT: RangeInclusive<i64> = 1..=1_000_000;
const SIZE: RangeInclusive<i64> = 0..=1_000_000;
const ID: RangeInclusive<i64> = 0..=1_000_000_000;
const PROPORTION: RangeInclusive<i64> = 1..=1000;
const RATE: RangeInclusive<i64> = 1..=1_000_000_000;

pub(super) fn take(with: &mut OptionList<'_>) -> Result<NexmarkConfig> {
    let mut config = NexmarkConfig::default();
    take_numbers(with, &mut config)?;
    take_rate(with, &mut config)?;
    let base_time = with.take_integer(&["nexmark.base.time"], 0..=MAX_BASE_TIME_MS)?;
    config.base_time = base_time.unwrap_or(DEFAULT_BASE_TIME_MS) as u64;
    for (name, list) in [
        ("nexmark.us.states", &mut config.us_states),
        ("nexmark.us.cities", &mut config.us_cities),
        ("nexmark.first.names", &mut config.first_names),
        ("nexmark.last.names", &mut config.last_names),
    ] {
        if let Some(text) = with.take(&[name])? {
            *list = text.split(',').map(str::to_owned).collect();
        }
    }
    let period = config.person_proportion + config.auction_proportion + config.bid_proportion;
    let refuse = |name, value: usize, detail: String| {
        Err(invalid(name, &value.to_string()).with_detail(detail))
    };
    for (name, first) in
        [(FIRST_ID, config.first_event_id), (FIRST_NUMBER, config.first_event_number)]
    {
        if !first.is_multiple_of(period) {
            let detail = format!("It must be a multiple of {period}, the sum of the proportions.");
            return refuse(name, first, detail);
        }
    }
    match config.out_of_order_group_size {
        size if size.is_multiple_of(SHUFFLE_STEP) => {
            refuse(GROUP_SIZE, size, format!("It cannot be a multiple of {SHUFFLE_STEP}."))
        }
        _ => Ok(config),
    }
}

fn take_numbers(with: &mut OptionList<'_>, config: &mut NexmarkConfig) -> Result<()> {
    for (name, range, setting) in [
        ("nexmark.active.people", COUNT, &mut config.active_people),
        ("nexmark.in.flight.auctions", COUNT, &mut config.in_flight_auctions),
        (GROUP_SIZE, COUNT, &mut config.out_of_order_group_size),
        ("nexmark.avg.person.byte.size", SIZE, &mut config.avg_person_byte_size),
        ("nexmark.avg.auction.byte.size", SIZE, &mut config.avg_auction_byte_size),
        ("nexmark.avg.bid.byte.size", SIZE, &mut config.avg_bid_byte_size),
        ("nexmark.hot.seller.ratio", COUNT, &mut config.hot_seller_ratio),
        ("nexmark.hot.auction.ratio", COUNT, &mut config.hot_auction_ratio),
        ("nexmark.hot.bidder.ratio", COUNT, &mut config.hot_bidder_ratio),
        ("nexmark.hot.channel.ratio", COUNT, &mut config.hot_channel_ratio),
        (FIRST_ID, ID, &mut config.first_event_id),
        (FIRST_NUMBER, ID, &mut config.first_event_number),
        ("nexmark.num.categories", COUNT, &mut config.num_categories),
        ("nexmark.auction.id.lead", SIZE, &mut config.auction_id_lead),
        ("nexmark.person.id.lead", SIZE, &mut config.person_id_lead),
        ("nexmark.person.proportion", PROPORTION, &mut config.person_proportion),
        ("nexmark.auction.proportion", PROPORTION, &mut config.auction_proportion),
        ("nexmark.bid.proportion", PROPORTION, &mut config.bid_proportion),
        ("nexmark.first.auction.id", ID, &mut config.first_auction_id),
        ("nexmark.first.person.id", ID, &mut config.first_person_id),
        ("nexmark.first.category.id", ID, &mut config.first_category_id),
        ("nexmark.us.per.unit", 1..=60_000_000, &mut config.us_per_unit),
        ("nexmark.threads", 1..=64, &mut config.num_event_generators),
    ] {
        if let Some(value) = with.take_integer(&[name], range)? {
            *setting = value as usize;
        }
    }
    Ok(())
}

/// With a rate that varies, the generator's times jump backwards.
fn take_rate(with: &mut OptionList<'_>, config: &mut NexmarkConfig) -> Result<()> {
    let rate = with.take_integer(&["nexmark.first.event.rate", "nexmark.events.per.sec"], RATE)?;
    let rate = rate.unwrap_or(config.first_rate as i64);
    (config.first_rate, config.next_rate) = (rate as usize, rate as usize);
    let mut varying =
        with.take_integer(&[NEXT_RATE], RATE)?.filter(|&next| next != rate).map(|_| NEXT_RATE);
    for name in ["nexmark.rate.shape", "nexmark.rate.period", "nexmark.sine.approx.steps"] {
        varying = varying.or(with.take(&[name])?.map(|_| name));
    }
    varying.map_or(Ok(()), |name| {
        Err(Error::unsupported(format_args!("a rate that varies, as option \"{name}\" asks,"))
            .with_hint("Set a steady rate with nexmark.first.event.rate.")
            .in_option(name))
    })
}

/// How much later the time in each event is than that in the one before.
pub(super) fn event_gap_ns(config: &NexmarkConfig) -> f64 {
    let unit_ns = config.us_per_unit as f64 * 1000.0;
    unit_ns * config.num_event_generators as f64 / config.first_rate as f64
}
