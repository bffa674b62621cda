pub fn calibrate(_: &[std::path::PathBuf], _: &[String]) -> Result<String, super::InputError> { todo!() }
