"""Result records, their files, and the reports made from them. Nothing here needs a device."""
