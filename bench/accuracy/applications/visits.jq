# A summary of each user's visits.
map(select(.status < 500))
| group_by(.user.id)
| map({
    user: .[0].user.id,
    visits: length,
    bytes: (map(.bytes) | add),
    sections: (map(.path | split("/")[1]) | unique),
    tags: ([.[].tags[]] | unique | join(","))
  })
| sort_by(-.bytes)
