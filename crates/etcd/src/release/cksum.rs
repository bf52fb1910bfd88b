//! The CRC that POSIX `cksum` prints, which a host computes many times faster than a SHA-256.

/// It is the CRC of gzip with every bit in the opposite order, so the fast code for that one serves.
pub(super) struct Cksum {
    mirrored: crc32fast::Hasher,
    scratch: Vec<u8>,
    length: u64,
}

impl Cksum {
    pub fn new() -> Self {
        Self { mirrored: crc32fast::Hasher::new_with_initial(!0), scratch: Vec::new(), length: 0 }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.scratch.clear();
        self.scratch.extend_from_slice(bytes);
        // Sixteen bytes at a time, or an unoptimised build would crawl.
        let (words, rest) = self.scratch.as_chunks_mut();
        for word in words {
            *word = u128::from_le_bytes(*word).reverse_bits().to_be_bytes();
        }
        rest.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        self.mirrored.update(&self.scratch);
    }

    pub fn finish(mut self) -> u32 {
        let digits = (u64::BITS - self.length.leading_zeros()).div_ceil(8);
        self.update(&self.length.to_le_bytes()[..digits as usize]);
        self.mirrored.finalize().reverse_bits()
    }
}

#[test]
fn it_agrees_with_cksum_however_the_input_is_cut() {
    let long = b"0123456789".repeat(30);
    for (input, printed) in [(&b""[..], 4294967295), (b"123456789", 930766865), (&long, 4263250750)]
    {
        for size in [1, 7, 16, 37, 300] {
            let mut sum = Cksum::new();
            input.chunks(size).for_each(|chunk| sum.update(chunk));
            assert_eq!(sum.finish(), printed);
        }
    }
}
