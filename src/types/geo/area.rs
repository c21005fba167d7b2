//! The circle or box of a search, and the ranges of scores that cover it.
//!
//! The grid is chosen so that the cell of the centre and its eight neighbours cover the area.
//! Neighbours that the area does not reach are left out. Unsorted results come in the order of the
//! cells, so the grid and that order are the ones Redis uses.

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;

use smallvec::SmallVec;

use super::{Axis, EARTH_RADIUS, FINEST, LATITUDE, LONGITUDE, Point, interleave};

/// Half the width of the Mercator map, in metres.
const HALF_MAP: f64 = 20_037_726.37;
/// Steps east and north from the centre's cell.
const CELLS: [(i32, i32); 9] = [
    (0, 0),
    (0, 1),
    (0, -1),
    (1, 0),
    (-1, 0),
    (1, 1),
    (-1, 1),
    (1, -1),
    (-1, -1),
];

/// Sizes are in metres.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

#[derive(Clone, Copy, Debug)]
pub struct Area {
    pub centre: Point,
    pub shape: Shape,
}

impl Area {
    /// Gives the distance from the centre to a point, if it is inside.
    pub fn gauge(self) -> impl Fn(Point) -> Option<f64> {
        let Self { centre, shape } = self;
        let is_far = beyond(
            centre,
            match shape {
                Shape::Circle { radius } => radius,
                Shape::Box { width, height } => (width + height) / 2.0,
            },
        );
        move |point| match shape {
            _ if is_far(point) => None,
            Shape::Circle { radius } => Some(centre.distance(point)).filter(|&d| d <= radius),
            Shape::Box { width, height } => {
                let abreast = Point {
                    latitude: point.latitude,
                    ..centre
                };
                let inside = centre.distance_north_south(point) <= height / 2.0
                    && point.distance(abreast) <= width / 2.0;
                inside.then(|| centre.distance(point))
            }
        }
    }

    /// Disjoint ranges of scores that hold the points inside.
    pub fn score_ranges(&self) -> SmallVec<[Range<f64>; 9]> {
        let (half_width, half_height, reach) = match self.shape {
            Shape::Circle { radius } => (radius, radius, radius),
            Shape::Box { width, height } => (width / 2.0, height / 2.0, width.hypot(height) / 2.0),
        };
        let Point {
            longitude,
            latitude,
        } = self.centre;
        let north = (half_height / EARTH_RADIUS).to_degrees();
        let poleward = (latitude.abs() + north).to_radians();
        let east = (half_width / EARTH_RADIUS / poleward.cos()).to_degrees();
        let spans = |level| {
            let columns = Span::new(&LONGITUDE, longitude, east, level);
            (columns, Span::new(&LATITUDE, latitude, north, level))
        };

        let mut level = level_for(reach, latitude);
        let (columns, rows) = spans(level);
        if level > 1 && !(columns.is_covered() && rows.is_covered()) {
            level -= 1;
        }
        let (columns, rows) = spans(level);
        let mut ranges = SmallVec::new();
        for (east, north) in CELLS {
            if columns.reaches(east) && rows.reaches(north) {
                let cell = interleave(columns.slice(east), rows.slice(north));
                let score = |cell: u64| (cell << (2 * (FINEST - level))) as f64;
                let range = score(cell)..score(cell + 1);
                if !ranges.contains(&range) {
                    ranges.push(range);
                }
            }
        }
        ranges
    }
}

/// A test that costs no trigonometry, holds for most points over `reach` metres from `centre`, and
/// holds for no others. Every term of the haversine formula is replaced with a lower bound.
fn beyond(centre: Point, reach: f64) -> impl Fn(Point) -> bool {
    let angle = (reach + 1.0) / EARTH_RADIUS;
    // Further from the equator than this, the difference of latitudes is too much by itself.
    let poleward = (centre.latitude.abs().to_radians() + angle).min(FRAC_PI_2);
    let narrowing = centre.latitude.to_radians().cos() * poleward.cos();
    move |point| {
        let north = (point.latitude - centre.latitude).to_radians().abs();
        let east = (point.longitude - centre.longitude).to_radians().abs();
        let half_sine = |angle: f64| (angle / 2.0 - angle.powi(3) / 48.0).max(0.0);
        let haversine = half_sine(north).powi(2) + narrowing * half_sine(east).powi(2);
        north > angle || haversine > (angle / 2.0).powi(2)
    }
}

/// The finest grid whose cells are likely to be as big as `reach`. They narrow towards the poles.
fn level_for(reach: f64, latitude: f64) -> u32 {
    let doublings = (0..32)
        .take_while(|&n| reach * f64::from(1_u32 << n) < HALF_MAP)
        .count() as u32;
    let narrowing = u32::from(latitude.abs() > 66.0) + u32::from(latitude.abs() > 80.0);
    doublings.saturating_sub(1 + narrowing).clamp(1, FINEST)
}

/// An area's extent along one axis of a grid.
struct Span {
    axis: &'static Axis,
    level: u32,
    centre: u32,
    low: f64,
    high: f64,
}

impl Span {
    fn new(axis: &'static Axis, degrees: f64, reach: f64, level: u32) -> Self {
        let centre = axis.slice(degrees, level);
        Self {
            axis,
            level,
            centre,
            low: degrees - reach,
            high: degrees + reach,
        }
    }

    /// The centre's slice or a neighbour, round the back of the map if need be.
    fn slice(&self, step: i32) -> u32 {
        match step {
            0 => self.centre,
            _ => self.centre.wrapping_add_signed(step) % (1 << self.level),
        }
    }

    fn edges(&self, step: i32) -> [f64; 2] {
        self.axis.edges(self.slice(step), self.level)
    }

    fn is_covered(&self) -> bool {
        self.edges(-1)[0] <= self.low && self.high <= self.edges(1)[1]
    }

    fn reaches(&self, step: i32) -> bool {
        let [low, high] = self.edges(0);
        let short = (step < 0 && low < self.low) || (step > 0 && self.high < high);
        self.level == 1 || !short
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_point_inside_is_in_exactly_one_range() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut around = |middle: f64, spread: f64| middle + (rng.f64() * 2.0 - 1.0) * spread;
        let mut inside = 0;
        for round in 0..3000 {
            let centre = Point::new(around(0.0, 180.0), around(0.0, 70.0)).unwrap();
            let size = 10f64.powf(around(3.0, 3.0));
            let shape = match round % 2 {
                0 => Shape::Circle { radius: size },
                _ => Shape::Box {
                    width: size,
                    height: around(size, size),
                },
            };
            let area = Area { centre, shape };
            let ranges = area.score_ranges();
            for _ in 0..30 {
                let longitude =
                    around(centre.longitude + 180.0, size / 5e4).rem_euclid(360.0) - 180.0;
                let score = Point::new(longitude, around(centre.latitude, size / 1e5))
                    .unwrap()
                    .score();
                let point = Point::from_score(score);
                assert!(!beyond(centre, centre.distance(point))(point));
                if area.gauge()(point).is_some() {
                    let holders = ranges.iter().filter(|range| range.contains(&score));
                    assert_eq!(holders.count(), 1, "{area:?} {score}");
                    inside += 1;
                }
            }
        }
        assert!(inside > 10_000);
    }
}
