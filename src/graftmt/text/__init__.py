"""What must survive translation: layout, protected spans, numbers and terms. No model is needed here."""
