"""The predict role with `label_wait`: answer each event, and teach it to the trainers when its wait is over."""
