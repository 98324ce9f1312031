//! Arrays in a device's memory, and their ways to and from the host.

use std::ffi::c_int;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::event::Event;
use crate::exit::Pass;
use crate::sys::{self, Handle, Span};
use crate::{Client, Error, Result, Shape};

/// What XLA's CPU runtime needs in order to use host memory in place.
const ZERO_COPY_ALIGNMENT: usize = 64;

/// An array on one device. Its contents may still be on their way.
pub struct Buffer {
    pub(crate) client: &'static Client,
    pub(crate) handle: Handle,
    pub(crate) shape: Shape,
    pub(crate) device: usize,
    /// The contents are known to be complete, so there is no need to ask.
    pub(crate) is_ready: bool,
}

impl Client {
    /// Copies row-major `bytes` to a device.
    pub fn upload(&'static self, bytes: &[u8], shape: &Shape, device: usize) -> Result<Buffer> {
        let _pass = Pass::enter();
        // SAFETY: in this mode the plugin is done with the bytes when the call returns.
        Ok(unsafe { self.buffer_from(bytes, shape, device, sys::IMMUTABLE_ONLY_DURING_CALL) }?.0)
    }

    /// Like [`upload`](Self::upload), but a CPU device uses the memory in place if it is aligned to 64 bytes, and never
    /// writes to it. `owner` is dropped, on any thread, when the plugin has finished with the memory, which may be
    /// after the buffer is dropped.
    pub fn share<T>(&'static self, owner: T, shape: &Shape, device: usize) -> Result<Buffer>
    where
        T: AsRef<[u8]> + Send + Sync + 'static,
    {
        // Moved to its final place first, since the bytes may lie inside the owner itself.
        let owner = Arc::new(owner);
        let bytes: *const [u8] = (*owner).as_ref();
        // SAFETY: the bytes are the owner's, and are only read.
        unsafe { self.in_place(bytes, owner, shape, device, sys::IMMUTABLE_ZERO_COPY) }
    }

    /// Like [`share`](Self::share), but the memory is given away: donated, it is overwritten and becomes the result.
    /// `owner` is dropped when the last buffer in that memory is.
    pub fn give<T>(&'static self, owner: T, shape: &Shape, device: usize) -> Result<Buffer>
    where
        T: AsMut<[u8]> + Send + Sync + 'static,
    {
        let mut owner = Arc::new(owner);
        let bytes: *mut [u8] = Arc::get_mut(&mut owner).expect("just made").as_mut();
        // SAFETY: the bytes are the owner's, which nothing else refers to.
        unsafe { self.in_place(bytes, owner, shape, device, sys::MUTABLE_ZERO_COPY) }
    }

    /// # Safety
    /// For as long as `owner` lives, `bytes` must be valid for the use that `semantics` names.
    unsafe fn in_place(
        &'static self,
        bytes: *const [u8],
        owner: Arc<impl Send + Sync + 'static>,
        shape: &Shape,
        device: usize,
        semantics: c_int,
    ) -> Result<Buffer> {
        if !bytes.addr().is_multiple_of(ZERO_COPY_ALIGNMENT) {
            // SAFETY: the owner is still alive.
            return self.upload(unsafe { &*bytes }, shape, device);
        }
        let _pass = Pass::enter();
        // SAFETY: the owner is neither touched nor dropped until the plugin reports that it is done with the bytes.
        let (buffer, done) = unsafe { self.buffer_from(bytes, shape, device, semantics) }?;
        done.release_after(owner)?;
        Ok(buffer)
    }

    /// # Safety
    /// `bytes` must stay valid and unchanged for as long as `semantics` says, at most until the returned event.
    unsafe fn buffer_from(
        &'static self,
        bytes: *const [u8],
        shape: &Shape,
        device: usize,
        semantics: c_int,
    ) -> Result<(Buffer, Event)> {
        // SAFETY: the caller keeps the bytes valid.
        check_len(unsafe { &*bytes }, shape)?;
        let dims: SmallVec<[i64; 8]> = shape.dims().iter().map(|&size| size as i64).collect();
        let arguments = sys::ClientBufferFromHostBuffer {
            client: self.handle,
            data: bytes.cast(),
            element: shape.element() as c_int,
            dims: Span::of(&dims),
            semantics,
            device: self.device(device)?.handle,
            ..Default::default()
        };
        // SAFETY: the bytes fill the shape, and the caller keeps them alive. The results are ours.
        unsafe {
            let made = self.plugin.call(arguments)?;
            let buffer = Buffer { client: self, handle: made.buffer, shape: shape.clone(), device, is_ready: false };
            Ok((buffer, Event::new(self.plugin, made.done_with_host_buffer)))
        }
    }
}

impl Buffer {
    /// The element type and sizes.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The index of the device that holds it.
    pub fn device(&self) -> usize {
        self.device
    }

    /// Blocks until the contents are complete. Fails if the work that makes them failed.
    #[inline]
    pub fn wait(&self) -> Result<()> {
        if self.is_ready {
            return Ok(());
        }
        let _pass = Pass::enter();
        self.ready_event()?.wait()
    }

    fn ready_event(&self) -> Result<Event> {
        let plugin = self.client.plugin;
        // SAFETY: the buffer is alive, and the event is ours.
        unsafe {
            let event = plugin.call(sys::BufferReadyEvent { buffer: self.handle, ..Default::default() })?.event;
            Ok(Event::new(plugin, event))
        }
    }

    /// Whether a call has taken this buffer's memory, so that it can no longer be used.
    pub fn is_donated(&self) -> bool {
        // SAFETY: the handle stays valid after donation.
        let answer =
            unsafe { self.client.plugin.call(sys::BufferIsDeleted { buffer: self.handle, is_deleted: false }) };
        answer.map_or(true, |answer| answer.is_deleted)
    }

    /// Waits for the contents, and returns the address of their row-major bytes on a CPU device. It is valid until the
    /// buffer is dropped or donated; taking it does not prevent donation.
    #[inline]
    pub fn host_pointer(&self) -> Result<*const u8> {
        if !self.client.is_cpu() {
            return Err(Error::invalid(format!("the host cannot address {} memory", self.client.platform())));
        }
        // The plugin hands out the address without waiting, and even if the work that fills it has failed.
        self.wait()?;
        let arguments = sys::BufferOpaqueDeviceMemoryDataPointer { buffer: self.handle, ..Default::default() };
        // SAFETY: the buffer is alive.
        Ok(unsafe { self.client.plugin.call(arguments) }?.pointer)
    }

    /// Waits for the contents, and copies them in row-major order to `target`, which must have exactly their size.
    pub fn copy_to_host(&self, target: &mut [u8]) -> Result<()> {
        check_len(target, &self.shape)?;
        self.wait()?;
        if target.is_empty() {
            return Ok(());
        }
        let _pass = Pass::enter();
        let minor_to_major: SmallVec<[i64; 8]> = (0..self.shape.dims().len() as i64).rev().collect();
        let layout = sys::TiledLayout {
            struct_size: size_of::<sys::TiledLayout>(),
            tiled_size: 7 * size_of::<usize>(),
            minor_to_major: Span::of(&minor_to_major),
            ..Default::default()
        };
        let (buffer, len, target) = (self.handle, target.len(), target.as_mut_ptr());
        let arguments = sys::BufferToHostBuffer { buffer, layout: &layout, target, len, event: Handle::default() };
        let plugin = self.client.plugin;
        // SAFETY: the target stays borrowed until the event says that the plugin has finished writing.
        unsafe { Event::new(plugin, plugin.call(arguments)?.event) }.wait()
    }

    /// Starts a copy to another device of the same client.
    pub fn copy_to_device(&self, device: usize) -> Result<Self> {
        let pass = Pass::enter();
        let target = self.client.device(device)?.handle;
        let arguments = sys::BufferCopyToDevice { buffer: self.handle, device: target, copy: Handle::default() };
        // SAFETY: the buffer and the device belong to one client.
        let handle = unsafe { self.client.plugin.call(arguments) }?.copy;
        let copy = Self { client: self.client, handle, shape: self.shape.clone(), device, is_ready: false };
        copy.ready_event()?.release_after(pass)?;
        Ok(copy)
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        let _pass = Pass::enter();
        // SAFETY: the handle is ours. The plugin keeps the memory for any work that still uses it.
        let _ = unsafe { self.client.plugin.call(sys::BufferDestroy { buffer: self.handle }) };
    }
}

fn check_len(bytes: &[u8], shape: &Shape) -> Result<()> {
    let expected = shape.bytes()?;
    if bytes.len() == expected {
        return Ok(());
    }
    Err(Error::invalid(format!("{shape} takes {expected} bytes, not {}", bytes.len())))
}
