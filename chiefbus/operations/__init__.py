"""What operators read and run: status, charts, metrics, doctor and exports."""
