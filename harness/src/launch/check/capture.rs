//! What one run has printed, in files without names.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::console::Stream;
use crate::launch::output::complaint;

const CHUNK_BYTES: usize = 1 << 16;

pub(super) struct Capture {
    /// `None` if it goes with the errors, which keeps their order.
    out: Option<File>,
    err: File,
}

impl Capture {
    pub(super) fn new(is_split: bool) -> io::Result<Self> {
        Ok(Self { out: is_split.then(tempfile::tempfile).transpose()?, err: tempfile::tempfile()? })
    }

    /// A standard output and a standard error.
    pub(super) fn streams(&self) -> io::Result<(File, File)> {
        Ok((self.out.as_ref().unwrap_or(&self.err).try_clone()?, self.err.try_clone()?))
    }

    /// Takes away what a launcher that has failed has said last.
    pub(super) fn take_last_words(&self) -> io::Result<Option<String>> {
        let (len, prefix) = (self.err.metadata()?.len(), complaint(""));
        let start = len.saturating_sub(CHUNK_BYTES as u64);
        let (mut tail, prefix) = (vec![0; (len - start) as usize], prefix.trim_end_matches('\n'));
        self.err.read_exact_at(&mut tail, start)?;
        let Some(at) = tail.windows(prefix.len()).rposition(|it| it == prefix.as_bytes()) else {
            return Ok(None);
        };
        self.err.set_len(start + at as u64)?;
        Ok(Some(String::from_utf8_lossy(&tail[at + prefix.len()..]).trim().to_owned()))
    }

    /// The lines of the standard output, rank by rank. Each starts with its rank's label.
    pub(super) fn lines(&self) -> io::Result<Vec<String>> {
        let mut bytes = Vec::new();
        each_chunk(self.out.as_ref().unwrap_or(&self.err), |chunk| {
            io::Write::write_all(&mut bytes, chunk)
        })?;
        let mut lines = Vec::from_iter(String::from_utf8_lossy(&bytes).lines().map(str::to_owned));
        lines.sort_by(|one, other| one.split(']').next().cmp(&other.split(']').next()));
        Ok(lines)
    }

    /// The standard output goes to `out`.
    pub(super) fn show(&self, out: Stream) -> io::Result<()> {
        let files = self.out.iter().map(|file| (file, out)).chain([(&self.err, Stream::Err)]);
        for (file, stream) in files {
            let mut is_whole = true;
            each_chunk(file, |chunk| {
                is_whole = chunk.ends_with(b"\n");
                stream.write_all(chunk)
            })?;
            if !is_whole && matches!(stream, Stream::Err) {
                stream.write_all(b"\n")?;
            }
        }
        Ok(())
    }
}

fn each_chunk(file: &File, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let (mut chunk, mut at) = (vec![0; CHUNK_BYTES], 0);
    while let len @ 1.. = file.read_at(&mut chunk, at)? {
        take(&chunk[..len])?;
        at += len as u64;
    }
    Ok(())
}
