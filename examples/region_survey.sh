#!/bin/sh
# Surveys a drawn region from the shell: sh examples/region_survey.sh NEW_FOLDER
set -eu
python "$(dirname "$0")/draw_region.py" "$1"
cd "$1"
mrff-geo survey imagery --dry-run
mrff-geo survey imagery -o region.gpkg --classes storage_tank --zones districts.gpkg
mrff-geo report region.gpkg -o region.html
