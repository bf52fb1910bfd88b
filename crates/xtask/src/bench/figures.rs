//! Medians, spreads and verdicts, as rows of a table.

/// The values of one figure, a round each.
#[derive(Default, Clone)]
pub struct Samples(Vec<f64>);

/// What a row's figure is held to.
pub enum Target<'a> {
    None,
    /// Its ratio to this yardstick is shown.
    Beside(&'a Samples),
    /// Its median is at most so many times the yardstick's.
    Times(f64, &'a Samples),
    /// No round reaches this value.
    Under(f64),
}

impl Samples {
    pub fn push(&mut self, value: f64) {
        self.0.insert(self.0.partition_point(|other| *other < value), value);
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    fn quantile(&self, share: f64) -> f64 {
        let place = share * self.0.len().saturating_sub(1) as f64;
        let at = |index: f64| self.0.get(index as usize).copied().unwrap_or(f64::NAN);
        at(place.floor()) + (at(place.ceil()) - at(place.floor())) * place.fract()
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<T: IntoIterator<Item = f64>>(values: T) -> Self {
        let mut samples = Self::default();
        values.into_iter().for_each(|value| samples.push(value));
        samples
    }
}

pub fn heading(title: &str, unit: &str) {
    println!("\n{title}\n  {unit:<28}{:>3}{:>8}{:>8}{:>8}", "n", "median", "least", "most");
}

pub fn row(name: &str, samples: &Samples, target: Target) {
    let median = samples.median();
    let digits = if median < 10.0 { 3 } else { 1 };
    let figures = [0.5, 0.0, 1.0].map(|share| format!("{:>8.digits$}", samples.quantile(share)));
    let remark = match target {
        Target::None => String::new(),
        Target::Beside(yardstick) => format!("{:.2}x", median / yardstick.median()),
        Target::Times(most, yardstick) => ratio(median / yardstick.median(), most),
        Target::Under(limit) => format!("< {limit}: {}", verdict(samples.quantile(1.0) < limit)),
    };
    let line = format!("  {name:<28}{:>3}{}  {remark}", samples.0.len(), figures.concat());
    println!("{}", line.trim_end());
}

/// A line below the rows that compares two growths.
pub fn growth(name: &str, ours: f64, most: f64) {
    println!("  {name}: {}", ratio(ours, most));
}

fn ratio(ratio: f64, most: f64) -> String {
    format!("{ratio:.2}x <= {most:.2}: {}", verdict(ratio <= most))
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

#[test]
fn the_median_of_an_even_number_lies_between_the_middle_two() {
    assert_eq!(Samples::from_iter([9.0, 1.0, 2.0]).median(), 2.0);
    assert_eq!(Samples::from_iter([9.0, 1.0, 4.0, 2.0]).median(), 3.0);
}
