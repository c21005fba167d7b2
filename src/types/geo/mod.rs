//! Places on the Earth as scores of a sorted set.
//!
//! Longitude and latitude are each cut into 2^26 slices, and the bits of the two slice numbers are
//! interleaved into a 52-bit *geohash*, which a double holds exactly. Hashes that share their first
//! 2n bits make up one cell of a 2^n by 2^n grid, so a cell is a range of scores, and a search
//! reads the few ranges that cover its [`Area`].
//!
//! Clients see scores, coordinates and distances to the last digit, so the constants and the order
//! of floating-point operations are part of the format.

mod area;

pub use self::area::{Area, Shape};

const EARTH_RADIUS: f64 = 6_372_797.560_856;
/// Bits per axis in a score.
const FINEST: u32 = 26;
const LONGITUDE: Axis = Axis { limit: 180.0 };
/// As far as the Web Mercator map reaches.
const LATITUDE: Axis = Axis {
    limit: 85.051_128_78,
};

/// Degrees from `-limit` to `limit`, cut into 2^`level` slices.
struct Axis {
    limit: f64,
}

impl Axis {
    fn slice(&self, degrees: f64, level: u32) -> u32 {
        ((degrees + self.limit) / (2.0 * self.limit) * f64::from(1 << level)) as u32
    }

    fn edges(&self, slice: u32, level: u32) -> [f64; 2] {
        let edge =
            |slice| f64::from(slice) / f64::from(1 << level) * (2.0 * self.limit) - self.limit;
        [edge(slice), edge(slice.wrapping_add(1))]
    }

    fn middle(&self, slice: u32) -> f64 {
        let [low, high] = self.edges(slice, FINEST);
        ((low + high) / 2.0).clamp(-self.limit, self.limit)
    }
}

/// A place on the map, in degrees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    /// `None` if the place is off the map.
    pub fn new(longitude: f64, latitude: f64) -> Option<Self> {
        let on_map = longitude.abs() <= LONGITUDE.limit && latitude.abs() <= LATITUDE.limit;
        on_map.then_some(Self {
            longitude,
            latitude,
        })
    }

    /// The middle of a score's cell. `ZADD` can store any score, and each is some place.
    #[inline]
    pub fn from_score(score: f64) -> Self {
        let hash = match score {
            ..0.0 => (score as i64).cast_unsigned(),
            _ if score < 2f64.powi(64) => score as u64,
            _ => 0,
        };
        Self {
            longitude: LONGITUDE.middle(even_bits(hash >> 1)),
            latitude: LATITUDE.middle(even_bits(hash)),
        }
    }

    pub fn score(self) -> f64 {
        self.hash(&LATITUDE) as f64
    }

    /// The standard geohash, whose latitudes reach the poles. Its last letter is padding.
    pub fn geohash(self) -> [u8; 11] {
        const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let hash = self.hash(&Axis { limit: 90.0 });
        let mut text = [ALPHABET[0]; 11];
        for (place, letter) in text[..10].iter_mut().enumerate() {
            *letter = ALPHABET[(hash >> (47 - 5 * place)) as usize % ALPHABET.len()];
        }
        text
    }

    /// Metres along the surface, by the haversine formula.
    pub fn distance(self, other: Self) -> f64 {
        let half_sine = |from: f64, to: f64| ((to.to_radians() - from.to_radians()) / 2.0).sin();
        let east = half_sine(self.longitude, other.longitude);
        if east == 0.0 {
            return self.distance_north_south(other);
        }
        let north = half_sine(self.latitude, other.latitude);
        let narrowing = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        let haversine = north * north + narrowing * east * east;
        2.0 * EARTH_RADIUS * haversine.sqrt().min(1.0).asin()
    }

    fn distance_north_south(self, other: Self) -> f64 {
        EARTH_RADIUS * (other.latitude.to_radians() - self.latitude.to_radians()).abs()
    }

    fn hash(self, latitude: &Axis) -> u64 {
        interleave(
            LONGITUDE.slice(self.longitude, FINEST),
            latitude.slice(self.latitude, FINEST),
        )
    }
}

/// Alternating runs of 32, 16, 8, 4, 2 and 1 bits.
const STRIPES: [u64; 6] = [
    0x0000_0000_ffff_ffff,
    0x0000_ffff_0000_ffff,
    0x00ff_00ff_00ff_00ff,
    0x0f0f_0f0f_0f0f_0f0f,
    0x3333_3333_3333_3333,
    0x5555_5555_5555_5555,
];

fn interleave(column: u32, row: u32) -> u64 {
    let spread = |bits| (1..6).fold(u64::from(bits), |x, n| (x | x << (32 >> n)) & STRIPES[n]);
    spread(column) << 1 | spread(row)
}

fn even_bits(hash: u64) -> u32 {
    (0..5).rfold(hash & STRIPES[5], |x, n| (x | x >> (16 >> n)) & STRIPES[n]) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sicily_is_where_redis_puts_it() {
        let score = Point::new(13.361389, 38.115556).unwrap().score();
        assert_eq!(score, 3_479_099_956_230_698.0);
        let (palermo, catania) = (
            Point::from_score(score),
            Point::from_score(3_479_447_370_796_909.0),
        );
        assert_eq!(
            Some(palermo),
            Point::new(13.361389338970184, 38.1155563954963)
        );
        assert_eq!(&palermo.geohash(), b"sqc8b49rny0");
        assert_eq!(format!("{:.4}", palermo.distance(catania)), "166274.1516");
    }

    #[test]
    fn a_score_keeps_a_place_to_within_a_metre() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let place = Point::new(rng.f64() * 360.0 - 180.0, rng.f64() * 170.0 - 85.0).unwrap();
            let stored = Point::from_score(place.score());
            assert!(place.distance(stored) < 1.0);
            assert_eq!(stored.score(), place.score());
        }
    }
}
