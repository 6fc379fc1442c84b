"""How many blocks of rows the weights of each kind of recurrent cell have."""

GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}
