//! How long some money keeps instances running.

use ecost_workflow::Billing;

/// An instance is ended so many seconds before its money is, since the request takes time.
pub(super) const MARGIN: f64 = 5.0;

/// What instances of these ages come to, if each goes on for `more` seconds.
pub(super) fn price(instances: &[(Billing, f64)], more: f64) -> f64 {
    instances.iter().map(|(billing, age)| billing.bill(age + more)).sum()
}

/// The age that each instance may reach, such that all together cost no more than `money`. Billing
/// steps are granted in the order in which they begin, up to `ahead` seconds from now.
pub(super) fn limits(instances: &[(Billing, f64)], money: f64, ahead: f64) -> Vec<f64> {
    let (mut low, mut high) = (0.0, ahead);
    while high - low > 1e-4 {
        let middle = f64::midpoint(low, high);
        (low, high) =
            if price(instances, middle) <= money { (middle, high) } else { (low, middle) };
    }
    // A free instance goes on even if the others have overdrawn the budget.
    let limit = |&(billing, age): &(Billing, f64)| {
        billing.seconds(age + if billing.price > 0.0 { low } else { ahead })
    };
    instances.iter().map(limit).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_hour_that_begins_first_is_the_one_that_is_paid() {
        let hourly = Billing { price: 1.0, boot: 0.0, step: 3600.0, minimum: 0.0 };
        let instances = [(hourly, 3000.0), (hourly, 3500.0)];
        assert_eq!(limits(&instances, 3.5, 900.0), [3600.0, 7200.0]);
        assert_eq!(limits(&instances, 2.9, 900.0), [3600.0, 3600.0]);
        assert_eq!(limits(&instances, 99.0, 900.0), [7200.0, 7200.0]);
    }

    proptest! {
        #[test]
        fn the_limits_are_within_the_money_and_the_next_step_is_not(
            drawn in prop::collection::vec((1..50u32, 1..4000u32, 0..100u32, 0.0..9e3), 1..6),
            spare in 0.0..20.0,
        ) {
            let instance = |&(price, step, minimum, age): &(u32, u32, u32, f64)| {
                let [price, step, minimum] = [price, step, minimum].map(f64::from);
                (Billing { price, boot: 0.0, step, minimum }, age)
            };
            let instances: Vec<_> = drawn.iter().map(instance).collect();
            let money = price(&instances, 0.0) + spare;
            let limits = limits(&instances, money, 900.0);
            let pairs = || instances.iter().zip(&limits);
            prop_assert!(pairs().map(|(it, limit)| it.0.bill(*limit)).sum::<f64>() <= money + 1e-9);
            let first = pairs().map(|(it, limit)| limit - it.1).fold(f64::INFINITY, f64::min);
            prop_assert!(first > 899.0 || price(&instances, first + 1e-3) > money);
        }
    }
}
