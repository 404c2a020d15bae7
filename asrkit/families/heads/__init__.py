"""What turns an encoder's frames into tokens: CTC, attention and the transducer."""
