# Sourced by the scripts beside it.

# Every commit that has been released.
releases=(
    00feffc0c7d0d4e82e33e6898b430fd0d1f97471
)

# Unpacks a release, unless that has been done, and prints where it is.
source_of() {
    local folder=$PWD/target/releases/$1
    if [[ ! -d $folder ]]; then
        mkdir -p "$folder.part" && git archive "$1" | tar -xC "$folder.part" &&
            mv "$folder.part" "$folder" || return
    fi
    echo "$folder"
}
