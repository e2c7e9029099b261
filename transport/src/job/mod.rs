//! Who is in the job, and how a process finds that out.
