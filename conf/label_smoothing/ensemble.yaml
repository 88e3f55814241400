# Half the true label, half an ensemble's prediction.
amount: 0.5
teachers: ${teachers}
