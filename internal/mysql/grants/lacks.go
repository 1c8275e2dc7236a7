package grants

// LacksPrivileges tells whether some account is missing a privilege.
func (r *Report) LacksPrivileges() bool { return len(r.lacks) > 0 }
