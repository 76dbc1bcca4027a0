//! The registers of the OpenNIC shell, whose driver has no ioctl. They are in the card's PCIe BAR 2, which sysfs lets root map.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use memmap2::MmapRaw;

use super::{Access, Ioctl, WRITE};

/// The PCI vendor ID that the shell has.
const XILINX: &str = "0x10ee";

pub struct MappedBar(MmapRaw);

impl MappedBar {
    /// `name` is one of the card's interfaces, or the path of its `resource2`.
    pub fn open(name: &str) -> io::Result<Self> {
        let path = match name.contains('/') {
            true => PathBuf::from(name),
            false => bar_of(name)?,
        };
        let named =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        let file = File::options().read(true).write(true).open(&path);
        file.and_then(|file| MmapRaw::map_raw(&file))
            .map(Self)
            .map_err(named)
    }
}

fn bar_of(interface: &str) -> io::Result<PathBuf> {
    let device = Path::new("/sys/class/net").join(interface).join("device");
    // Even reading another device's registers can upset it.
    match fs::read_to_string(device.join("vendor")) {
        Ok(vendor) if vendor.trim() == XILINX => Ok(device.join("resource2")),
        _ => Err(io::Error::other(format!(
            "{interface} is not an interface of an Alveo card: name one that the onic driver made"
        ))),
    }
}

impl Ioctl for MappedBar {
    fn ioctl(&mut self, request: u32, access: &mut Access) -> io::Result<()> {
        let (offset, size) = (access.address as usize, self.0.len());
        if !offset.is_multiple_of(4) || offset + 4 > size {
            return Err(io::Error::other(format!(
                "{offset:#x} is not a word of the card's BAR of {size:#x} bytes"
            )));
        }
        // SAFETY: the word is aligned, and lies within the mapping.
        unsafe {
            let register = self.0.as_mut_ptr().add(offset).cast::<u32>();
            match request {
                WRITE => register.write_volatile(access.value.to_le()),
                _ => access.value = u32::from_le(register.read_volatile()),
            }
        }
        Ok(())
    }
}
