# A WGS 84 position.

float64 latitude_deg
float64 longitude_deg
bool has_altitude
float64 altitude  # Above the ellipsoid

KeyValue[] extra
