//! Keeps a few large buffers for the next request, answer or peer message.
//!
//! The allocator would hand large ones back to the kernel, and faulting their pages in again costs
//! more than all the rest of a produce.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

/// The allocator reuses smaller buffers well enough.
const MIN_BYTES: usize = 128 << 10;

/// What the spares may take together.
const MAX_BYTES: usize = 32 << 20;

/// Spares are freed this long after the first was kept, so that an idle instance holds none.
const LIFETIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Spares(Mutex<Shelf>);

#[derive(Default)]
struct Shelf {
    buffers: Vec<Vec<u8>>,
    clearing: bool,
}

/// A frame or message that is being read into a spare, which goes back when the last slice of it
/// does. So does `Paid`, whatever pays for the memory.
pub struct Large<Paid = ()> {
    pub bytes: Vec<u8>,
    pub size: usize,
    pub spares: Arc<Spares>,
    pub _paid: Paid,
}

impl<Paid> Drop for Large<Paid> {
    fn drop(&mut self) {
        self.spares.give_back(std::mem::take(&mut self.bytes));
    }
}

impl<Paid> AsRef<[u8]> for Large<Paid> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Spares {
    /// An empty buffer with room for `size` bytes.
    pub fn take(self: &Arc<Self>, size: usize) -> Vec<u8> {
        if !(MIN_BYTES..=MAX_BYTES).contains(&size) {
            return Vec::with_capacity(size);
        }
        let mut shelf = self.0.lock();
        if !std::mem::replace(&mut shelf.clearing, true) {
            let spares = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(LIFETIME).await;
                spares.clear();
            });
        }
        // A much larger one would hold memory that the request's lease does not pay for. Of the
        // others, the latest is the likeliest to be in the processor's cache still.
        let capacity = size.next_power_of_two();
        match shelf.buffers.iter().rposition(|buffer| buffer.capacity() == capacity) {
            Some(place) => shelf.buffers.remove(place),
            None => Vec::with_capacity(capacity),
        }
    }

    /// For a size that no budget has paid for, and that the system may not have.
    pub fn try_take(self: &Arc<Self>, size: usize) -> Option<Vec<u8>> {
        let mut buffer = if size <= MAX_BYTES { self.take(size) } else { Vec::new() };
        buffer.try_reserve_exact(size).ok().map(|()| buffer)
    }

    /// Frees the spares, and keeps none until the next is asked for.
    pub fn clear(&self) {
        *self.0.lock() = Shelf::default();
    }

    fn give_back(&self, mut buffer: Vec<u8>) {
        let mut shelf = self.0.lock();
        if shelf.clearing && (MIN_BYTES..=MAX_BYTES).contains(&buffer.capacity()) {
            buffer.clear();
            shelf.buffers.push(buffer);
            while shelf.buffers.iter().map(Vec::capacity).sum::<usize>() > MAX_BYTES {
                shelf.buffers.remove(0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_spare_goes_only_to_a_request_of_about_its_size() {
        let spares = Arc::new(Spares::default());
        let large = spares.take(30 << 20);
        let address = large.as_ptr();
        spares.give_back(large);
        assert_eq!(spares.take(140 << 10).capacity(), 256 << 10);
        assert_eq!(spares.0.lock().buffers[0].as_ptr(), address);
        let again = spares.take(20 << 20);
        assert_eq!(again.as_ptr(), address);
    }
}
