//! How much one file may hold. docs/commands.md states these.

pub(crate) const MAX_BYTES: u64 = 2 << 30;
/// Bounds the memory of a file that is dense with short values.
pub(crate) const MAX_VALUES: usize = 100_000_000;
/// Over twice the depth of a CRD that embeds a pod's schema. It also bounds this crate's recursion.
pub(crate) const MAX_DEPTH: usize = 100;
/// The memory that anchors and aliases may copy.
pub(crate) const MAX_COPIED_BYTES: usize = 64 << 20;

/// What a file has used so far.
#[derive(Default)]
pub(crate) struct Budget {
    values: usize,
    copied_bytes: usize,
}

impl Budget {
    pub(crate) fn values(&self) -> usize {
        self.values
    }

    pub(crate) fn count_value(&mut self) -> Result<(), String> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(format!(
                "the file has more than {MAX_VALUES} values; split it"
            ));
        }
        Ok(())
    }

    pub(crate) fn count_copy(&mut self, bytes: usize) -> Result<(), String> {
        self.copied_bytes += bytes;
        if self.copied_bytes > MAX_COPIED_BYTES {
            let limit = MAX_COPIED_BYTES >> 20;
            return Err(format!("the file's aliases expand to over {limit} MiB"));
        }
        Ok(())
    }
}

pub(crate) fn check_depth(depth: usize) -> Result<(), String> {
    if depth > MAX_DEPTH {
        return Err(too_deep());
    }
    Ok(())
}

pub(crate) fn too_deep() -> String {
    format!("lists and maps are nested more than {MAX_DEPTH} deep")
}
