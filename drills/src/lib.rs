//! The drill format, the library, and the guest programs that drills become.
