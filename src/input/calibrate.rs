pub struct Calibration;
pub fn calibrate() {}
