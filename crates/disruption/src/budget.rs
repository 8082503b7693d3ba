//! A pool's disruption budgets, and how much of them is left.

use jiff::{SignedDuration, Timestamp};
use karpenter_health_cluster::{Budget, Policy};

use crate::{after, duration};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Drifted,
    Empty,
    Underutilized,
}

impl Reason {
    pub const ALL: [Self; 3] = [Self::Empty, Self::Underutilized, Self::Drifted];
}

#[easy_ext::ext(Budgets)]
pub impl Policy {
    /// The budget that cannot be evaluated, and why. One such budget allows no disruption in its whole pool.
    fn invalid_budget(&self, now: Timestamp) -> Option<(&Budget, String)> {
        self.budgets.iter().flatten().find_map(|budget| Some((budget, budget.is_active(now).err()?)))
    }

    /// The tightest budget that applies, with how many nodes it allows. None means that there is no limit.
    fn tightest(&self, reason: Reason, nodes: u32, now: Timestamp) -> Option<(Budget, u32)> {
        let usual = [Budget { nodes: "10%".into(), ..Budget::default() }];
        let covers = |budget: &&Budget| budget.covers(reason) && budget.is_active(now) == Ok(true);
        let applying = self.budgets.as_deref().unwrap_or(&usual).iter().filter(covers);
        applying.map(|budget| (budget.clone(), budget.allowance(nodes))).min_by_key(|(_, allowed)| *allowed)
    }

    /// The first moment from `from` on at which no budget of `0` applies. None if none comes within a year.
    fn next_opening(&self, reason: Reason, from: Timestamp) -> Option<Timestamp> {
        self.invalid_budget(from).is_none().then_some(())?;
        first_time_without(self.budgets.iter().flatten().filter(|it| it.covers(reason) && it.allowance(1) == 0), from)
    }

    /// A window that lets some nodes go, and when no budget at all next limits this reason.
    fn unconfined(&self, reason: Reason, now: Timestamp) -> Option<(&Budget, Timestamp)> {
        self.invalid_budget(now).is_none().then_some(())?;
        let covering = || self.budgets.iter().flatten().filter(move |budget| budget.covers(reason));
        let window = covering().find(|budget| budget.schedule.is_some() && budget.allowance(1) > 0)?;
        Some((window, first_time_without(covering(), now)?))
    }
}

fn first_time_without<'b>(budgets: impl Iterator<Item = &'b Budget>, from: Timestamp) -> Option<Timestamp> {
    let windows = budgets.map(|budget| budget.window().ok().flatten()).collect::<Option<Vec<_>>>()?;
    let (mut time, horizon) = (from, after(from, SignedDuration::from_hours(24 * 366)));
    while let Some(end) = windows.iter().filter_map(|window| window.open_until(time)).max() {
        time = Some(end).filter(|end| *end < horizon)?;
    }
    Some(time)
}

/// A budget's schedule, which is in UTC, and its duration.
struct Window(cronexpr::Crontab, SignedDuration);

impl Window {
    /// None if it is shut at this time. It may open again just as it ends.
    fn open_until(&self, time: Timestamp) -> Option<Timestamp> {
        let Self(crontab, lasts) = self;
        let doubling = std::iter::successors(Some(SignedDuration::from_mins(1)), |back| back.checked_mul(2));
        // A recent start is tried first, as its window reaches further.
        doubling.take_while(|back| back < lasts).chain([*lasts]).find_map(|back| {
            match crontab.find_next(after(time, -back)) {
                Ok(start) => (start.timestamp() <= time).then(|| after(start.timestamp(), *lasts)),
                // Karpenter's library gives the zero time for a date that never comes, which makes the budget always active.
                Err(_) => Some(Timestamp::MAX),
            }
        })
    }
}

#[easy_ext::ext]
impl Budget {
    fn allowance(&self, nodes: u32) -> u32 {
        match self.nodes.strip_suffix('%') {
            Some(percent) => nodes.saturating_mul(percent.parse().unwrap_or(0)).div_ceil(100),
            None => self.nodes.parse().unwrap_or(0),
        }
    }

    fn covers(&self, reason: Reason) -> bool {
        self.reasons.as_ref().is_none_or(|reasons| reasons.contains(&format!("{reason:?}")))
    }

    /// None for a budget that always applies.
    fn window(&self) -> Result<Option<Window>, String> {
        let Some(schedule) = &self.schedule else { return Ok(None) };
        let crontab = cronexpr::parse_crontab(&format!("{} UTC", five_fields(schedule)?));
        let crontab = crontab.map_err(|_| "a field is out of range or misspelt".to_owned())?;
        Ok(Some(Window(crontab, self.duration.as_deref().and_then(duration).unwrap_or_default())))
    }

    fn is_active(&self, now: Timestamp) -> Result<bool, String> {
        Ok(self.window()?.is_none_or(|window| window.open_until(now).is_some()))
    }
}

/// Spells a schedule as `cronexpr` reads it, and refuses the extensions that Karpenter's library lacks.
fn five_fields(schedule: &str) -> Result<String, String> {
    let spelt_out = match schedule.trim() {
        "@yearly" | "@annually" => "0 0 1 1 *",
        "@monthly" => "0 0 1 * *",
        "@weekly" => "0 0 * * 0",
        "@daily" | "@midnight" => "0 0 * * *",
        "@hourly" => "0 * * * *",
        other => other,
    };
    let text = spelt_out.to_ascii_uppercase().replace('?', "*");
    let fields: Vec<&str> = text.split_whitespace().collect();
    let [_, _, day, _, weekday] = fields[..] else { return Err(format!("it has {} fields, not five", fields.len())) };
    let weekdays = weekday.split(',').map(|part| part.split('/').next().unwrap_or(part));
    if day.contains(['L', 'W']) || weekday.contains(['L', '#']) {
        Err("L, W and # are not supported".into())
    } else if weekdays.into_iter().any(|days| days.contains('7')) {
        Err("the days of the week are 0 to 6".into())
    } else {
        // A step takes the star from a field, so that a day and a weekday are then ORed.
        let starless = |field: &str, range: &str| match field.strip_prefix("*/") {
            Some(step) if step != "1" => format!("{range}/{step}"),
            _ => field.into(),
        };
        Ok([fields[0], fields[1], &starless(day, "1-31"), fields[3], &starless(weekday, "0-6")].join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A Monday.
    fn at(time: &str) -> Timestamp {
        format!("2026-09-21T{time}:00Z").parse().unwrap()
    }

    fn window(schedule: &str) -> Budget {
        Budget { nodes: "0".into(), schedule: Some(schedule.into()), duration: Some("8h".into()), reasons: None }
    }

    #[test]
    fn a_window_is_open_from_its_start_until_just_before_its_end() {
        let is_open = |time| window("0 9 * * mon-fri").is_active(at(time)).unwrap();
        assert_eq!(["08:59", "09:00", "16:59", "17:00"].map(is_open), [false, true, true, false]);
        assert_eq!(
            [window("0 9 * * sat,sun"), window("@daily")].map(|budget| budget.is_active(at("12:00"))),
            [Ok(false), Ok(false)]
        );
    }

    #[test]
    fn the_next_opening_lies_past_every_window_of_zero() {
        let opening = |budgets: &[Budget]| {
            Policy { budgets: Some(budgets.to_vec()), ..Policy::default() }.next_opening(Reason::Empty, at("12:00"))
        };
        assert_eq!(opening(&[window("0 9 * * *"), window("30 14 * * *")]), Some(at("22:30")));
        assert_eq!(opening(&[window("0 13 * * *")]), Some(at("12:00")));
        assert_eq!(opening(&[Budget { nodes: "1".into(), ..window("0 9 * * *") }]), Some(at("12:00")));
        assert_eq!(
            [window("@hourly"), Budget { nodes: "0%".into(), ..Budget::default() }].map(|it| opening(&[it])),
            [None; 2]
        );
    }

    #[test]
    fn what_karpenters_library_refuses_is_invalid() {
        for schedule in ["0 25 * * *", "0 9 * * 7", "0 9 L * *", "0 0 9 * * *", "0 9 * * funday"] {
            assert!(window(schedule).is_active(at("12:00")).is_err(), "{schedule}");
        }
        assert!(window("0 9 ? jul wed").is_active(at("12:00")).is_ok());
    }

    #[test]
    fn the_tightest_budget_for_the_reason_wins_and_percentages_round_up() {
        let only_drift = Budget { nodes: "1".into(), reasons: Some(vec!["Drifted".into()]), ..Budget::default() };
        let policy = |budgets| Policy { budgets, ..Policy::default() };
        let allowed = |policy: &Policy, reason| policy.tightest(reason, 21, at("12:00")).map(|(_, allowed)| allowed);
        let narrow = policy(Some(vec![only_drift]));
        assert_eq!([allowed(&narrow, Reason::Drifted), allowed(&narrow, Reason::Empty)], [Some(1), None]);
        assert_eq!(allowed(&policy(None), Reason::Empty), Some(3));
    }
}

#[test]
fn a_stepped_day_and_a_weekday_are_ored() {
    let budget = Budget { schedule: Some("0 0 */2 * wed".into()), duration: Some("2h".into()), ..Budget::default() };
    // An odd Monday, an even Wednesday and an even Thursday.
    let is_active = |day: &str| budget.is_active(format!("2026-{day}T01:00:00Z").parse().unwrap()).unwrap();
    assert_eq!(["06-01", "06-10", "06-04"].map(is_active), [true, true, false]);
}
