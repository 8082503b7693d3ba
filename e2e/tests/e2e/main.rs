//! Black-box tests of the binary. They form one test program, so that they share one rig.

mod rig;
