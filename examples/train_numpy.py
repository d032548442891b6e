"""Train a small LSTM with NumPy alone, to repeat its input two steps later."""

import numpy as np

import pymiopen

DELAY, HIDDEN, RATE, MOMENTUM = 2, 16, 0.2, 0.9

random = np.random.default_rng(0)
rnn = pymiopen.RNN("lstm", input_size=1, hidden_size=HIDDEN)
rnn.set_weight("bias_ih", 1.0, gate="forget")
readout = random.normal(0, 0.3, HIDDEN)
rnn_velocity, readout_velocity = np.zeros_like(rnn.weights), np.zeros_like(readout)

for step in range(201):
    signal = random.choice([-1.0, 1.0], (8 + DELAY, 16))
    (y, _, _), tape = rnn.forward_training(signal[DELAY:, :, None])
    error = (y @ readout - signal[:-DELAY])[DELAY:]  # the first targets came before the first input
    dy = np.zeros_like(y)
    dy[DELAY:] = error[..., None] * readout / error.size
    *_, dw = tape.backward(dy)

    rnn_velocity = MOMENTUM * rnn_velocity - RATE * dw
    readout_velocity = MOMENTUM * readout_velocity - RATE * np.tensordot(error, y[DELAY:]) / error.size
    rnn.weights = rnn.weights + rnn_velocity
    readout += readout_velocity
    if step % 40 == 0:
        print(f"step {step}: loss {np.mean(error**2):.5f}")
