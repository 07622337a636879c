"""What only the illness-death model needs, since its subjects are followed until they die.

The modules are:

    recording        rounded times of death
    onsets           the integral over the unseen onset of an illness, for predictions
    overall          overall survival, as curves and as an estimator that predicts them
    after_illness    the survival of those who are ill
"""
